"""Draws the success, precision and reliability plots."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from followspot.io.atomic import write_atomically
from followspot.trackers.evaluation import metrics


def write_plots(results: Sequence[metrics.TrialResult], title: str, output_directory: Path) -> None:
    """Write success.png, precision.png and reliability.png."""
    with _open_plot(output_directory / "success.png", title) as axes:
        success = np.mean([result.compute_success_curve() for result in results], 0)
        axes.plot(metrics.IOU_THRESHOLDS, success)
        axes.set(xlabel="IoU threshold", ylabel="Fraction of frames above it")

    with _open_plot(output_directory / "precision.png", title) as axes:
        precision = np.mean([result.compute_precision_curve() for result in results], 0)
        axes.plot(metrics.PIXEL_THRESHOLDS, precision)
        axes.set(xlabel="Centre error, px", ylabel="Fraction within it")

    with _open_plot(output_directory / "reliability.png", title) as axes:
        curve = metrics.compute_reliability_curve(results)
        axes.plot(curve.mean_scores, curve.accuracies)
        axes.plot([0, 1], [0, 1], ":", color="grey", label="calibrated")
        axes.scatter(
            curve.mean_scores,
            curve.accuracies,
            s=10 + 400 * curve.box_fractions,
            clip_on=False,
            label="area: fraction of boxes",
        )
        axes.legend(markerscale=0.5)
        axes.set(xlabel="Score", ylabel=f"Fraction with IoU over {metrics.ON_TARGET_IOU}")


@contextmanager
def _open_plot(path: Path, title: str) -> Iterator[Axes]:
    """Yield empty axes, then apply the common style and save the figure to `path`."""
    figure = Figure((4.8, 4), layout="constrained")
    axes = figure.subplots()
    yield axes
    axes.set_ylim(0, 1)
    axes.set_title(title, parse_math=False)
    axes.margins(x=0)
    axes.grid(alpha=0.3)
    with write_atomically(path) as partial_path:
        figure.savefig(partial_path, format="png", dpi=110)
