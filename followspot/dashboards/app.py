"""Assembles the FastAPI application."""

import importlib
import pkgutil
from collections.abc import Callable
from functools import cache

from fastapi import APIRouter, Depends, FastAPI
from fastapi.staticfiles import StaticFiles

from followspot._version import __version__
from followspot.dashboards import routes
from followspot.dashboards.error_responses import ERROR_RESPONSES, add_exception_handlers
from followspot.dashboards.middleware.auth import AuthMiddleware
from followspot.dashboards.middleware.body_limit import BodyLimitMiddleware
from followspot.dashboards.middleware.response_headers import (
    VERSIONED_PREFIX,
    ResponseHeadersMiddleware,
)
from followspot.dashboards.openapi import build_openapi_document
from followspot.dashboards.query_validation import check_query_parameters
from followspot.dashboards.routes import monitoring, page, stream
from followspot.dashboards.token_registry import TokenRegistry
from followspot.pipeline.service.service import Service


def create_app(service: Service, token: str, is_closing: Callable[[], bool]) -> FastAPI:
    """Return the application. Event streams end when `is_closing` returns true."""
    app = FastAPI(
        title="followspot",
        version=__version__,
        # These two pages would load their scripts from the internet.
        docs_url=None,
        redoc_url=None,
        # Telemetry would pass request bodies, including passwords, to any configured exporter.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    app.state.streams = stream.StreamRegistry(is_closing)
    app.state.tokens = TokenRegistry(service.store, token)
    add_exception_handlers(app)

    # The middleware added last is the outermost.
    app.add_middleware(BodyLimitMiddleware)
    app.add_middleware(AuthMiddleware, registry=app.state.tokens)
    app.add_middleware(ResponseHeadersMiddleware)

    dependencies = [Depends(check_query_parameters)]
    for router in _collect_api_routers():
        app.include_router(
            router, prefix="/v1", dependencies=dependencies, responses=ERROR_RESPONSES
        )
    app.include_router(monitoring.router, dependencies=dependencies)
    app.include_router(page.router)
    static_files = StaticFiles(directory=page.STATIC_DIRECTORY)
    app.mount(VERSIONED_PREFIX + "{version}", static_files)
    app.mount("/static", static_files)
    app.openapi = cache(lambda: build_openapi_document(app))  # type: ignore[method-assign]
    return app


def _collect_api_routers() -> list[APIRouter]:
    """Return the `router` of each module in `routes` that is served under `/v1`, by module name."""
    modules = [
        importlib.import_module(f"{routes.__name__}.{module_info.name}")
        for module_info in pkgutil.iter_modules(routes.__path__)
    ]
    return [module.router for module in modules if module not in (monitoring, page)]
