"""Rejects query parameters that a route would otherwise ignore."""

from fastapi import Request
from fastapi.dependencies.utils import get_flat_params
from fastapi.params import Query

from followspot.errors import FieldError


async def check_query_parameters(request: Request) -> None:
    """Raise FieldError for a parameter that the route does not declare, or that is repeated."""
    parameters = request.query_params
    if not parameters:
        return
    fields = get_flat_params(request.scope["route"].dependant)
    allowed_names = sorted({field.alias for field in fields if isinstance(field.field_info, Query)})
    for name in parameters:
        if name not in allowed_names:
            allowed = ", ".join(allowed_names) or "none"
            raise FieldError(f"unknown query parameter {name!r:.60}; allowed: {allowed}", name)
        if (count := len(parameters.getlist(name))) > 1:
            raise FieldError(
                f"query parameter {name!r} is given {count} times; allowed: once", name
            )
