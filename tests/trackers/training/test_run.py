"""`followspot train`."""

import torch

from tests.helpers.commands import VAN_BOX_ARGUMENT, assert_rejected, interrupt_cli, run_cli
from tests.helpers.documents import read_csv_rows


def read_checkpoint(path):
    """Return a training checkpoint, after checking its stored keys and its update count."""
    state = torch.load(path)
    assert set(state) == {"run", "steps", "seconds", "network", "optimiser"}
    assert all("peak" in group for group in state["optimiser"]["param_groups"])
    assert {int(item["step"]) for item in state["optimiser"]["state"].values()} == {state["steps"]}
    return state


def test_fine_tuning_resumes_and_its_weights_track(data_directory, clip, tmp_path):
    weights_path = tmp_path / "mine.safetensors"
    checkpoint_path = tmp_path / "mine.safetensors.checkpoint"
    options = ["--data", data_directory, "-o", weights_path, "--device", "cpu"]
    options += ["--start-from", "longterm"]
    command = ["train", "longterm", *options]

    # The checkpoint precedes the export, which is slow and which the resumed run performs.
    status, _ = interrupt_cli(*command, "--steps", 2, condition=checkpoint_path.exists)
    assert status == 130
    first = read_checkpoint(checkpoint_path)
    assert first["steps"] == 2
    run_cli(*command, "--minutes", (first["seconds"] + 0.2) / 60)
    second = read_checkpoint(checkpoint_path)
    assert second["steps"] > 2
    assert second["seconds"] >= first["seconds"] + 0.2

    rows_path = tmp_path / "out.csv"
    run_cli("track", clip, "--box", VAN_BOX_ARGUMENT, "--weights", weights_path, "-o", rows_path)
    assert len(read_csv_rows(rows_path)) == 20

    assert "weights for longterm, not siamfc" in assert_rejected("train", "siamfc", *options)
    assert "no option depth=3" in assert_rejected(*command, "--option", "depth=3")
    assert "another run" in assert_rejected(*command, "--data", data_directory / "clips")
