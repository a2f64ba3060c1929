"""A job's stored pipeline document, for the routes that return it or reuse its secrets."""

import asyncio
from typing import Annotated, Any

from fastapi import Query

from followspot.errors import NotFoundError
from followspot.pipeline.config.loader import validate_pipeline
from followspot.pipeline.config.redaction import restore_secrets
from followspot.pipeline.service.service import Service
from followspot.pipeline.store import jobs

FromJobQuery = Annotated[
    str | None,
    Query(
        max_length=64,
        description="The job whose `pipeline` the body is based on. It supplies the secrets.",
    ),
]


async def read_job_document(service: Service, job_id: str) -> dict[str, Any]:
    """Return the document that the job was created with, secrets included."""
    job = await service.store.run_query(jobs.get_job, job_id)
    document = await service.store.run_query(jobs.get_job_document, job.number)
    typed_document = await asyncio.to_thread(
        lambda: _convert_scalars(document, validate_pipeline(document).model_dump(mode="json"))
    )
    return dict(typed_document)


async def restore_job_secrets(service: Service, document: Any, job_id: str | None) -> Any:
    """Return `document` with the secrets of the job `job_id`, if one is given."""
    if job_id is None:
        return document
    try:
        original = await read_job_document(service, job_id)
    except NotFoundError as error:
        raise NotFoundError(str(error), "from_job") from None
    return await asyncio.to_thread(restore_secrets, document, original)


def _convert_scalars(value: Any, validated: Any) -> Any:
    """Return `value` with the numbers and booleans of `validated`, which YAML leaves as text."""
    match value, validated:
        case dict(), dict():
            return {key: _convert_scalars(item, validated.get(key)) for key, item in value.items()}
        case list(), list() if len(value) == len(validated):
            return list(map(_convert_scalars, value, validated))
        case str(), int() | float():
            return validated
        case _:
            return value
