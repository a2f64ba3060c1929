import re
import sqlite3
import stat
from contextlib import closing, suppress

import httpx
import psutil

from tests.helpers.commands import assert_rejected


def test_every_route_requires_the_token(server):
    paths = server.get("/openapi.json")["paths"]
    operations = [(method, path) for path, methods in paths.items() for method in methods]
    assert len(operations) > 20
    operations += [("get", "/openapi.json"), ("get", "/static/../v1/jobs")]
    with httpx.Client(base_url=server.url, trust_env=False) as anonymous_client:
        for method, path in operations:
            for headers in ({}, {"Authorization": f"Bearer {server.token}x"}):
                status = anonymous_client.request(method, path, headers=headers).status_code
                assert status == (200 if path == "/healthz" else 401), path
        assert anonymous_client.get("/static/%2e%2e/app.py").status_code == 404
        assert anonymous_client.get("/").status_code == 200


def test_only_versioned_static_files_are_cached_without_revalidation(server):
    page = server.get("/")
    script_path = re.search(r'src="\.(/static/versions/\w+/app.js)"', page.text)[1]
    missing_file = server.http.get(f"{script_path}x")

    assert "immutable" in server.get(script_path).headers["Cache-Control"]
    assert page.headers["Cache-Control"] == missing_file.headers["Cache-Control"] == "no-cache"
    assert server.http.get("/v1/jobs").headers["Cache-Control"] == "no-store"


def test_token_and_database_are_readable_only_by_their_owner(server):
    for name in (".", "token", "followspot.db", "followspot.db-wal"):
        assert not stat.S_IMODE((server.data_directory / name).stat().st_mode) & 0o077, name
    assert server.token not in server.log_path.read_text()


def test_server_listens_only_on_loopback(server):
    processes = [psutil.Process(server.process.pid), *server.list_descendants()]
    listening_addresses = {
        connection.laddr.ip
        for process in processes
        if process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    assert listening_addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_ray_runs_no_api_server(server):
    command_lines = []
    for process in server.list_descendants():
        with suppress(psutil.NoSuchProcess):
            command_lines.append(" ".join(process.cmdline()))

    assert any("raylet" in line for line in command_lines)
    assert not any("dashboard/dashboard.py" in line for line in command_lines)
    assert "Failed to bind" not in server.log_path.read_text()


def test_second_server_on_the_same_data_directory_is_rejected(server):
    assert "another server" in assert_rejected(
        "serve", "--port=0", "--data-dir", server.data_directory
    )


def test_database_from_a_newer_release_is_rejected(server, tmp_path):
    copy_path = tmp_path / "followspot.db"
    with closing(sqlite3.connect(server.data_directory / "followspot.db")) as db:
        db.execute("VACUUM INTO ?", [str(copy_path)])
    with closing(sqlite3.connect(copy_path)) as db:
        db.execute("PRAGMA user_version = 99")
    assert "from a newer followspot" in assert_rejected("serve", "--port=0", "--data-dir", tmp_path)


def test_restored_data_directory_becomes_private(server, tmp_path):
    (tmp_path / "jobs").mkdir()
    (tmp_path / "token").write_text("secret")
    (tmp_path / "followspot.db").touch()
    paths = [tmp_path, *tmp_path.iterdir()]
    for path in paths:
        path.chmod(0o755)
    # The port is in use, so the server exits before it starts Ray.
    port = httpx.URL(server.url).port
    assert "cannot listen" in assert_rejected("serve", f"--port={port}", "--data-dir", tmp_path)
    assert [path.stat().st_mode & 0o077 for path in paths] == [0] * 4


def test_every_route_rejects_an_unknown_query_parameter(server):
    for path, methods in server.get("/openapi.json")["paths"].items():
        for method in methods:
            url = re.sub(r"\{\w+\}", "1", path)
            error = server.assert_rejected(method, url, params={"typ": "dwell"})
            assert error["field"] == "typ", path
            assert "allowed: " in error["message"]
    server.get("/", utm_source="mail")
