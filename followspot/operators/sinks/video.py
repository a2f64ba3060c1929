"""Writes annotated video."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from followspot.frame import Frame
from followspot.operators.analytics.shapes import ShapeAnalytic
from followspot.operators.base import FileSink, Operator, Step, Write
from followspot.operators.imaging.annotation import Annotator
from followspot.operators.imaging.encoding import open_mp4_writer


@dataclass(frozen=True, kw_only=True)
class Video(FileSink):
    """An H.264 MP4 with boxes, names, classes and trails, and lines and zones with counts."""

    needs_frames = True

    def bind_operators(self, operators: Sequence[Operator]) -> FileSink:
        shapes = tuple(operator for operator in operators if isinstance(operator, ShapeAnalytic))
        return _BoundVideo(path=self.path, shapes=shapes) if shapes else self

    def _create_annotator(self) -> Annotator:
        return Annotator()

    @contextmanager
    def writer(self, file: Path, source: str, live: bool) -> Iterator[Write]:
        annotator = self._create_annotator()
        write_frame: Callable[[Frame], None] | None = None
        with ExitStack() as stack:

            def write_step(step: Step) -> None:
                nonlocal write_frame
                # The encoder needs the frame rate, which arrives with the first frame.
                if step.view:
                    write_frame = stack.enter_context(open_mp4_writer(file, step.view.fps, live))
                annotator.shape_overlays.count_events(step.events)
                if step.frame:
                    assert write_frame is not None
                    write_frame(annotator.annotate_frame(step.frame, step.observations))

            yield write_step


@dataclass(frozen=True, kw_only=True)
class _BoundVideo(Video):
    """The sink of one source. `shapes` is not a field of `Video`, whose fields are YAML keys."""

    shapes: tuple[ShapeAnalytic, ...]

    def _create_annotator(self) -> Annotator:
        return Annotator(self.shapes)
