"""Named tokens."""

import re
from contextlib import closing

import anyio
import httpx
import pytest

from followspot.dashboards.token_registry import TokenRegistry, compute_digest
from followspot.pipeline.store.database import Store
from tests.dashboards.specs import LAPS


def create_token(server, name, **fields):
    """Return the new token's id, and the headers that authenticate with it."""
    token = server.request("POST", "/v1/tokens", 201, json={"name": name, **fields})
    return token["id"], {"Authorization": f"Bearer {token['token']}"}


def test_a_token_is_read_only_by_default(server):
    _, headers = create_token(server, "wall display")
    assert "items" in server.request("GET", "/v1/jobs", headers=headers)
    write_routes = [
        (method, re.sub(r"\{\w+\}", "1", path))
        for path, operations in server.get("/openapi.json")["paths"].items()
        for method in operations
        if method != "get"
    ]
    assert ("post", "/v1/jobs") in write_routes
    for method, path in write_routes:
        assert server.assert_rejected(method, path, 403, headers=headers)["code"] == "forbidden"


def test_a_write_token_changes_data_but_not_tokens(server):
    token_id, headers = create_token(server, "operator", scope="write")
    server.request("POST", "/v1/uploads/a.txt", 422, headers=headers, params={"unknown": 1})
    server.assert_rejected("GET", "/v1/tokens", 403, headers=headers)
    server.assert_rejected("POST", "/v1/tokens", 403, headers=headers, json={"name": "copy"})
    server.assert_rejected("DELETE", f"/v1/tokens/{token_id}", 403, headers=headers)


def test_the_secret_is_neither_listed_nor_stored(server):
    token_id, headers = create_token(server, "<b>Zoë</b>")
    (token,) = (item for item in server.get("/v1/tokens")["items"] if item["id"] == token_id)
    assert set(token) == {"id", "name", "scope", "created"}
    assert token["name"] == "<b>Zoë</b>"
    secret = headers["Authorization"].removeprefix("Bearer ")
    stored = b"".join(path.read_bytes() for path in server.data_directory.glob("followspot.db*"))
    assert compute_digest(secret) in stored
    assert secret.encode() not in stored


def test_invalid_tokens_are_rejected(server):
    create_token(server, "unique")
    server.assert_rejected("POST", "/v1/tokens", 409, json={"name": " unique"})
    assert server.assert_rejected("POST", "/v1/tokens", json={"name": " "})["field"] == "name"
    body = {"name": "root", "scope": "admin"}
    assert server.assert_rejected("POST", "/v1/tokens", json=body)["field"] == "scope"
    server.assert_rejected("DELETE", "/v1/tokens/missing", 404)


def test_revoking_a_token_closes_its_stream(server):
    token_id, headers = create_token(server, "contractor")
    messages = server.stream_messages(server.create_job(LAPS), headers=headers)
    next(messages)
    server.request("DELETE", f"/v1/tokens/{token_id}", 204)
    with pytest.raises(httpx.RemoteProtocolError):
        list(messages)
    server.assert_rejected("GET", "/v1/jobs", 401, headers=headers)


def test_tokens_and_revocations_survive_a_restart(tmp_path):
    with closing(Store(tmp_path)) as store:
        registry = TokenRegistry(store, "first")
        kept, _ = anyio.run(registry.create_token, "kept", "write")
        revoked, _ = anyio.run(registry.create_token, "revoked", "read")
        anyio.run(registry.revoke_token, revoked.id)
    with closing(Store(tmp_path)) as store:
        registry = TokenRegistry(store, "second")
    assert registry.get_scope(kept.digest) == "write"
    assert registry.get_scope(revoked.digest) is None
    assert registry.get_scope(compute_digest("first")) is None
