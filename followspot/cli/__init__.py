"""The command line. Each command imports what it needs, so that the others start quickly."""

import logging
import os
import signal
import sys
from typing import Annotated

import typer
from typer import Option

from followspot._version import __version__
from followspot.cli.evaluate import evaluate_dataset
from followspot.cli.pack import pack_data
from followspot.cli.run import run_pipeline_file
from followspot.cli.serve import serve_api
from followspot.cli.track import track_video
from followspot.cli.trackers import list_trackers
from followspot.cli.train import train_network
from followspot.cli.train_scorer import train_candidate_scorer
from followspot.errors import IncompleteError, InputError, RunError
from followspot.io.temporary import remove_abandoned_directories
from followspot.progress import print_status

app = typer.Typer(
    help="Follow targets through video, say when they are lost, and find them again.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command("track")(track_video)
app.command("run")(run_pipeline_file)
app.command("serve")(serve_api)
app.command("eval")(evaluate_dataset)
app.command("train")(train_network)
app.command("train-scorer")(train_candidate_scorer)
app.command("pack")(pack_data)
app.command("trackers")(list_trackers)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"followspot {__version__}")
        raise typer.Exit


@app.callback()
def _prepare_command(
    version: Annotated[
        bool,
        Option("--version", callback=_print_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    remove_abandoned_directories()


def _get_exit_status(error: Exception) -> int:
    match error:
        case InputError():
            return 2
        case IncompleteError():
            return 3
        case _:
            return 1


def main() -> None:
    """Run the command, and translate errors to one line and an exit status."""
    # The work is split by process and by --threads; these libraries would each take every core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    logging.basicConfig(format="warning: %(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status = app(sys.argv[1:] or ["--help"], "followspot", standalone_mode=False)
    except typer.TyperException as error:
        print_status(f"error: {error.format_message()}")
        status = 2
    except (InputError, RunError, OSError) as error:
        print_status(f"error: {error}")
        status = _get_exit_status(error)
    if status == 128 + signal.SIGINT:
        print_status("Interrupted")
    sys.exit(status)
