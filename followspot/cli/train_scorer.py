"""`followspot train-scorer`: training the model with which `longterm` chooses a candidate."""

from pathlib import Path
from typing import Annotated

from typer import Option

from followspot.cli.common import DataDirectories, create_output_option, open_video
from followspot.io.paths import check_distinct_paths
from followspot.progress import print_status, show_progress
from followspot.trackers.settings import Settings


def train_candidate_scorer(
    data: DataDirectories,
    output: Annotated[
        Path | None, create_output_option("[default: runs/longterm-scored.safetensors]")
    ] = None,
    weights: Annotated[
        Path | None, Option(help="The longterm weights to train it for. [default: the shipped]")
    ] = None,
    rounds: Annotated[
        int, Option(min=1, max=20, help="How many times to track the data and fit.")
    ] = 3,
    signature_steps: Annotated[
        int, Option(min=0, help="The colour signature's training steps. 0 keeps it as it is.")
    ] = 1500,
) -> None:
    """Train the colour signature and the scorer with which longterm chooses among candidates."""
    from followspot.trackers.training.scorer.run import train_scorer

    output = output or Path("runs", "longterm-scored.safetensors")
    check_distinct_paths(data, [output])
    settings = Settings("longterm", "cpu", weights=weights)
    with show_progress("scorer") as update_progress:

        def report_progress(fraction: float, description: str) -> None:
            update_progress(fraction, 1, description)

        train_scorer(settings, data, output, signature_steps, rounds, open_video, report_progress)
    print_status(f"Wrote {output}")
