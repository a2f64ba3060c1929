"""`followspot train`: training a tracker's network."""

import json
import math
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, Option

from followspot.cli.common import (
    DataDirectories,
    DeviceName,
    create_output_option,
    open_video,
)
from followspot.errors import InputError
from followspot.io.paths import check_distinct_paths, check_writable
from followspot.progress import print_status, show_progress
from followspot.trackers.settings import Device, Settings


def train_network(
    name: Annotated[str, Argument(help="The tracker to train, or motion.")],
    data: DataDirectories,
    output: Annotated[Path | None, create_output_option("[default: runs/NAME.safetensors]")] = None,
    minutes: Annotated[float | None, Option(help="The time budget. [default: 30]")] = None,
    steps: Annotated[int | None, Option(min=1, help="A budget in steps.")] = None,
    device: DeviceName = Settings.device,
    start_from: Annotated[
        Path | None, Option(help="Weights to fine-tune, or a tracker's name for its shipped ones.")
    ] = None,
    option: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="An option of the network.")
    ] = None,
) -> None:
    """Train a tracker on directories of data, or on one pack. Run it again to resume."""
    from followspot.trackers.inference.device import resolve_training_device
    from followspot.trackers.training.loop import Budget
    from followspot.trackers.training.motion.assets import read_assets
    from followspot.trackers.training.motion.run import train_motion_network
    from followspot.trackers.training.run import train_tracker

    if minutes is not None and not 0 < minutes < math.inf:
        raise InputError(f"--minutes is {minutes}; allowed: more than 0")
    options: dict[str, Any] = {}
    for key, _, value in (text.partition("=") for text in option or ()):
        options[key] = value
        with suppress(ValueError):
            options[key] = json.loads(value)
    output = output or Path("runs", f"{name}.safetensors")
    check_distinct_paths(data, [output])
    budget = Budget(minutes or (math.inf if steps else 30), steps or math.inf)
    if name == "motion" and (start_from or options or device not in ("auto", "cpu")):
        raise InputError("motion trains on a CPU, and takes neither --start-from nor --option")
    with show_progress(name) as update_progress:

        def report_progress(budget_fraction: float, step: int, losses: dict[str, float]) -> None:
            loss_text = " ".join(f"{term} {value:.3f}" for term, value in losses.items())
            update_progress(budget_fraction, 1, f"step {step} {loss_text}")

        if name == "motion":
            check_writable(output)
            train_motion_network(read_assets(data, open_video), output, budget, report_progress)
        else:
            train_tracker(
                name,
                data,
                output,
                budget,
                device=resolve_training_device(Settings(name, cast(Device, device)).device),
                options=options,
                start_from=start_from,
                open_video=open_video,
                report=report_progress,
            )
    print_status(f"Wrote {output}")
