"""`followspot serve`: acquires the data directory, token, socket and Ray, then runs Uvicorn."""

import asyncio
import gc
import logging
import os
import signal
import socket
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock, Timeout

from followspot.dashboards.token_file import check_token, load_or_create_token
from followspot.errors import InputError
from followspot.io.permissions import make_private
from followspot.pipeline.cluster import ray_session
from followspot.pipeline.service.retention import RetentionPolicy
from followspot.pipeline.store.database import Store

log = logging.getLogger(__name__)

SPARE_WORKER_COUNT = 2
SHUTDOWN_TIMEOUT_SECONDS = 3
TOKEN_VARIABLE = "FOLLOWSPOT_TOKEN"


@dataclass(frozen=True)
class ServerOptions:
    """The options of `followspot serve`."""

    host: str
    port: int
    data_directory: Path
    media_root: Path
    ray_address: str | None
    cameras_per_cpu: float
    retention: RetentionPolicy


def run_server(
    options: ServerOptions, print_message: Callable[[str], None], show_token: bool
) -> None:
    """Serve until SIGINT or SIGTERM.

    The startup message includes the token only if `show_token` is true, which suits a terminal
    but not a log.
    """
    if not options.media_root.is_dir():
        raise InputError(f"--media-root {options.media_root}: no such directory")
    with ExitStack() as stack:
        stack.enter_context(_lock_data_directory(options.data_directory))
        token, token_origin = _load_token(options.data_directory)
        store = stack.enter_context(closing(Store(options.data_directory)))
        listener = stack.enter_context(_create_listener(options.host, options.port))
        url = _format_url(listener)
        if show_token:
            message = f"Serving at {url}#token={quote(token, safe='')}"
        else:
            message = f"Serving at {url} (the token is in {token_origin})"
        stack.enter_context(ray_session(options.ray_address))
        asyncio.run(
            _serve_requests(options, store, listener, token, lambda: print_message(message))
        )


@contextmanager
def _lock_data_directory(data_directory: Path) -> Iterator[None]:
    """Create the data directory if necessary, and hold its lock for the duration of the block."""
    lock = FileLock(data_directory / "lock", timeout=0)
    try:
        _create_private_directory(data_directory)
        for name in ("jobs", "uploads"):
            _create_private_directory(data_directory / name)
        make_private(data_directory / "token")
        acquired_lock = lock.acquire()
    except Timeout:
        raise InputError(f"{data_directory}: another server is using this directory") from None
    except OSError as error:
        raise InputError(f"--data-dir {data_directory}: {error.strerror}") from None
    with acquired_lock:
        yield


def _create_private_directory(path: Path) -> None:
    """Create `path` or make it private. A sticky directory, such as /tmp, keeps its mode."""
    path.mkdir(0o700, parents=True, exist_ok=True)
    if path.stat().st_mode & stat.S_ISVTX:
        return
    try:
        make_private(path)
    except PermissionError:
        # A mounted volume often has another owner. The database and the token are still private.
        log.warning("%s: cannot be made private, because another user owns it", path)


def _load_token(data_directory: Path) -> tuple[str, str]:
    """Return the token, and the name of the variable or file that it came from."""
    # The variable is removed so that no worker process inherits it.
    if token := os.environ.pop(TOKEN_VARIABLE, ""):
        check_token(token, origin=TOKEN_VARIABLE)
        return token, TOKEN_VARIABLE
    token_path = data_directory / "token"
    return load_or_create_token(token_path), str(token_path)


def _create_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {host} port {port}: {error}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _format_url(listener: socket.socket) -> str:
    """Return the URL of `listener`, with the loopback address in place of a wildcard address."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


async def _serve_requests(
    options: ServerOptions,
    store: Store,
    listener: socket.socket,
    token: str,
    on_ready: Callable[[], None],
) -> None:
    # These import Ray, which `ray_session` must configure first.
    import uvicorn

    from followspot.dashboards.app import create_app
    from followspot.pipeline.distributed.pool import ActorPool
    from followspot.pipeline.service.service import Service

    pool = ActorPool(options.ray_address is None, options.cameras_per_cpu, SPARE_WORKER_COUNT)
    service = Service(store, pool, options.data_directory, options.media_root, options.retention)
    config = uvicorn.Config(
        create_app(service, token, is_closing=lambda: server.should_exit),
        log_level="warning",
        access_log=False,
        lifespan="off",
        ws="none",
        server_header=False,
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
    )
    server: uvicorn.Server = uvicorn.Server(config)
    # Uvicorn re-raises the signal after it shuts down, which must not interrupt the cleanup.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, server.handle_exit)
    async with service.run_jobs():
        # Without this, each full collection traverses all imported modules and delays a response.
        gc.freeze()
        on_ready()
        await server.serve([listener])
