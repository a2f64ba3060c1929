"""`followspot serve`: the REST API and the dashboard."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from followspot.cli.common import RayAddress
from followspot.pipeline.cluster import CAMERAS_PER_CPU
from followspot.progress import print_status


def serve_api(
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(help="0 takes any free port.")] = 8000,
    data_dir: Annotated[Path, Option(help="For the database, token and uploads.")] = Path(
        "followspot-data"
    ),
    media_root: Annotated[Path, Option(help="The one directory that jobs may read.")] = Path(),
    ray_address: RayAddress = None,
    cameras_per_cpu: Annotated[
        float, Option(min=0, max=1000, help="How many live sources to accept.")
    ] = CAMERAS_PER_CPU,
    keep_days: Annotated[float | None, Option(help="Delete data older than this.")] = None,
    thin_after_days: Annotated[float | None, Option(help="Downsample older rows.")] = None,
    thin_seconds: Annotated[float, Option(help="The interval of downsampled rows.")] = 1.0,
) -> None:
    """Serve the REST API and the dashboard."""
    from followspot.dashboards.server import ServerOptions, run_server
    from followspot.pipeline.service.retention import RetentionPolicy

    retention = RetentionPolicy(keep_days, thin_after_days, thin_seconds)
    options = ServerOptions(
        host,
        port,
        data_dir.resolve(),
        media_root.resolve(),
        ray_address,
        cameras_per_cpu,
        retention,
    )
    run_server(options, print_status, show_token=sys.stderr.isatty())
