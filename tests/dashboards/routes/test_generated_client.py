"""A client that openapi-python-client generates from the server's document."""

import importlib
import io

import pytest

from tests.dashboards.specs import GATE, LINE
from tests.helpers.commands import run_uv

JPEG_SIGNATURE = b"\xff\xd8\xff"


@pytest.fixture(scope="module")
def client_directory(server, tmp_path_factory):
    """Return the directory that holds the generated package, `generated_client`."""
    directory = tmp_path_factory.mktemp("client")
    (directory / "openapi.json").write_bytes(server.http.get("/openapi.json").content)
    # The generator needs an older typer, so it runs in an environment of its own.
    command = ["tool", "run", "openapi-python-client", "generate", "--path=openapi.json"]
    options = ["--meta=none", "--output-path=generated_client", "--fail-on-warning"]
    run_uv(*command, *options, cwd=directory, check=True)
    return directory


def test_each_route_is_generated(server, client_directory):
    operation_ids = [
        operation["operationId"]
        for operations in server.get("/openapi.json")["paths"].values()
        for operation in operations.values()
    ]
    modules = client_directory.glob("generated_client/api/*/[!_]*.py")
    assert sorted(path.stem for path in modules) == sorted(operation_ids)


def test_the_client_uploads_starts_a_job_and_reads_an_image(
    server, client_directory, clip, monkeypatch
):
    monkeypatch.syspath_prepend(client_directory)
    package = importlib.import_module("generated_client")
    models = importlib.import_module("generated_client.models")
    client = package.AuthenticatedClient(server.url, server.token, httpx_args={"trust_env": False})

    def call_route(name, *arguments, **options):
        module = importlib.import_module(f"generated_client.api.{name}")
        return module.sync(*arguments, client=client, **options)

    file = package.types.File(io.BytesIO(clip.read_bytes()))
    upload = call_route("files.upload", "generated.mp4", body=file)
    pipeline = {"sources": [GATE | {"uri": upload.uri}], "operators": [LINE]}
    job = call_route("jobs.create_job", body=models.PipelineSpec.from_dict(pipeline))
    assert server.wait_for_job(job.id)["state"] == "succeeded"
    assert len(call_route("results.trajectories", job.id).items) == 20
    snapshot = call_route("pictures.snapshot", job.id, frame=3)
    assert snapshot.payload.read().startswith(JPEG_SIGNATURE)
