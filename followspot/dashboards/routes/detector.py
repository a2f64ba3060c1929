"""Routes that describe and download the default model of the `detect` operator."""

from functools import cache
from typing import Annotated, Literal

from fastapi import APIRouter, Depends

from followspot.dashboards.schemas import ResponseModel
from followspot.operators.detection.detect import DEFAULT_CLASSES
from followspot.pipeline.service.model_download import ModelDownload

DetectorState = Literal["missing", "downloading", "ready", "failed"]

router = APIRouter(prefix="/detector", tags=["files"])


class DetectorStatus(ResponseModel):
    model: str
    """Its name on the Hugging Face hub."""
    state: DetectorState
    error: str | None
    downloaded_bytes: int
    total_bytes: int | None
    default_classes: list[str]
    labels: list[str]
    """Every class that the model knows. Empty before the download."""


@cache
def get_default_download() -> ModelDownload:
    """Return the download of the default model. A process has one, as it has one cache."""
    # Imported here, so that the server starts without loading ONNX Runtime.
    from followspot.operators.detection.detr import DEFAULT_MODEL

    return ModelDownload(DEFAULT_MODEL)


DownloadDep = Annotated[ModelDownload, Depends(get_default_download)]


# These routes are not coroutines, because they read files.
@router.get("")
def get_detector(download: DownloadDep) -> DetectorStatus:
    """Return whether the server has the default model. This uses no network."""
    state = _get_state(download)
    return DetectorStatus(
        model=download.model,
        state=state,
        error=download.error if state == "failed" else None,
        default_classes=list(DEFAULT_CLASSES),
        labels=download.read_labels(),
        **download.progress._asdict(),
    )


@router.post("/download", status_code=202)
def download_detector(download: DownloadDep) -> DetectorStatus:
    """Start downloading the default model, which otherwise the first job that needs it does."""
    download.start_download()
    return get_detector(download)


def _get_state(download: ModelDownload) -> DetectorState:
    if download.is_running:
        return "downloading"
    if download.is_complete():
        return "ready"
    return "failed" if download.error else "missing"
