"""Routes that create, list and revoke named tokens."""

from typing import Annotated, Self

from fastapi import APIRouter, Path, Request
from pydantic import StringConstraints

from followspot.dashboards.parameters import ServiceDep
from followspot.dashboards.schemas import Page, ResponseModel
from followspot.dashboards.token_registry import TokenRegistry
from followspot.pipeline.config.schema import Spec
from followspot.pipeline.store import tokens
from followspot.pipeline.store.tokens import TokenRecord, TokenScope
from followspot.types import format_utc

MAX_NAME_LENGTH = 100

router = APIRouter(prefix="/tokens", tags=["tokens"])


class NewToken(Spec):
    name: Annotated[
        str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_NAME_LENGTH)
    ]
    scope: TokenScope = "read"


class Token(ResponseModel):
    id: str
    name: str
    scope: TokenScope
    created: str

    @classmethod
    def from_record(cls, record: TokenRecord, **extra_fields: str) -> Self:
        created = str(format_utc(record.created))
        return cls(
            id=record.id, name=record.name, scope=record.scope, created=created, **extra_fields
        )


class CreatedToken(Token):
    token: str
    """The secret. No later response contains it."""


@router.post("", status_code=201)
async def create_token(request: Request, body: NewToken) -> CreatedToken:
    """Create a token. The scope `read` permits only GET requests."""
    registry: TokenRegistry = request.app.state.tokens
    record, secret = await registry.create_token(body.name, body.scope)
    return CreatedToken.from_record(record, token=secret)


@router.get("")
async def list_tokens(service: ServiceDep) -> Page[Token]:
    """List the named tokens, without their secrets."""
    records = await service.store.run_query(tokens.list_tokens)
    return Page(items=list(map(Token.from_record, records)), next_cursor=None)


@router.delete("/{id}", status_code=204)
async def revoke_token(
    request: Request, token_id: Annotated[str, Path(alias="id", max_length=64)]
) -> None:
    """Revoke a token, and close the streams that use it."""
    registry: TokenRegistry = request.app.state.tokens
    await registry.revoke_token(token_id)
