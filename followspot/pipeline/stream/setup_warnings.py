"""The warnings of a source whose operators or targets cannot give a result."""

from collections.abc import Mapping

from followspot.errors import InputError
from followspot.frame import Frame
from followspot.operators.base import Operator
from followspot.operators.source_warnings import WarningLog
from followspot.pipeline.stream.messages import EndInput, StreamInput
from followspot.pipeline.stream.state import StreamState

NO_TARGETS_KEY = "no_targets"


def update_frame_size_warnings(
    warnings: WarningLog, operators: Mapping[str, Operator], frame: Frame
) -> None:
    """Warn of the operators that cannot act on `frame`. A camera's size is unknown before it."""
    for operator_id, operator in operators.items():
        key = f"frame_size:{operator_id}"
        try:
            operator.check_frame_size(frame.width, frame.height)
        except InputError as error:
            warnings.add_warning(key, str(error))
        else:
            warnings.discard_warning(key)


def update_no_targets_warning(
    warnings: WarningLog, state: StreamState, message: StreamInput, has_finder: bool
) -> None:
    """Warn while nothing can start a target, or if a recording has ended without any."""
    if state.has_started_target:
        return
    state.has_started_target = bool(state.lifecycle.targets)
    if state.has_started_target or state.scene.pending_starts:
        warnings.discard_warning(NO_TARGETS_KEY)
    elif not has_finder:
        warnings.add_warning(
            NO_TARGETS_KEY,
            "nothing can start a target, so there are no rows, crossings or zone events; "
            "add a target, or use a detect, motion or detections operator",
        )
    elif isinstance(message, EndInput) and message.last_frame_index is not None:
        warnings.add_warning(
            NO_TARGETS_KEY, "no target was started in the whole recording, so the result is empty"
        )
