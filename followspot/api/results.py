"""Lists of observations and events, and their conversion to arrays and tables."""

import re
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from followspot.io.columns import EVENT_TABLE, ROW_TABLE
from followspot.types import Event, Observation

MIN_HASHED_ID = 10**9
_NUMBER_PATTERN = re.compile(r"0|[1-9][0-9]{0,8}")


def compute_numeric_id(name: str) -> int:
    """Return the number that `name` spells, or else a hash that is the same in every process."""
    if _NUMBER_PATTERN.fullmatch(name):
        return int(name)
    return MIN_HASHED_ID + zlib.crc32(name.encode())


@dataclass(frozen=True, eq=False)
class ObservationArrays:
    """The observations that have a box, as parallel arrays."""

    xyxy: NDArray[np.float64]
    """(N, 4): left, top, right and bottom, in pixels."""
    confidence: NDArray[np.float64]
    """The tracker's `score`."""
    labels: NDArray[np.str_]
    """Empty strings where the class is unknown."""
    targets: NDArray[np.str_]
    tracker_id: NDArray[np.int64]
    """`compute_numeric_id` of each target's name."""
    frame: NDArray[np.int64]
    time: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.xyxy)


class Events(list[Event]):
    """A list of events."""

    def to_arrow(self) -> Any:
        """Return a `pyarrow.Table` with the columns of the `events` sink, apart from `source`."""
        from followspot.io.arrow_tables import build_arrow_table

        return build_arrow_table(EVENT_TABLE, self)

    def to_pandas(self) -> Any:
        """Return `to_arrow()` as a `pandas.DataFrame`."""
        return self.to_arrow().to_pandas()


class Observations(list[Observation]):
    """A list of observations, with the `events` of the same frames."""

    def __init__(
        self,
        observations: Iterable[Observation] = (),
        events: Iterable[Event] = (),
        class_ids: Mapping[str, int] | None = None,
    ) -> None:
        """`class_ids` holds the detector's own number for each label, if it gave any."""
        super().__init__(observations)
        self.events = Events(events)
        self._class_ids = {} if class_ids is None else class_ids

    def to_arrays(self) -> ObservationArrays:
        """Return the observations as NumPy arrays, without the lost ones."""
        rows = [observation for observation in self if observation.box]
        corners = np.array([row.box for row in rows], np.float64).reshape(-1, 4)
        corners[:, 2:] += corners[:, :2]
        return ObservationArrays(
            xyxy=corners,
            confidence=np.array([row.score for row in rows], np.float64),
            labels=np.array([row.label or "" for row in rows], np.str_),
            targets=np.array([row.target for row in rows], np.str_),
            tracker_id=np.array([compute_numeric_id(row.target) for row in rows], np.int64),
            frame=np.array([row.frame for row in rows], np.int64),
            time=np.array([row.time for row in rows], np.float64),
        )

    def to_arrow(self) -> Any:
        """Return a `pyarrow.Table` with the columns of the `parquet` sink, lost rows included."""
        from followspot.io.arrow_tables import build_arrow_table

        return build_arrow_table(ROW_TABLE, self)

    def to_pandas(self) -> Any:
        """Return `to_arrow()` as a `pandas.DataFrame`."""
        return self.to_arrow().to_pandas()

    def to_supervision(self) -> Any:
        """Return `to_arrays()` as a `supervision.Detections`, with `tracker_id` and `class_id`."""
        import supervision

        arrays = self.to_arrays()
        class_ids = [
            self._class_ids.get(label, compute_numeric_id(label)) for label in arrays.labels
        ]
        return supervision.Detections(
            xyxy=arrays.xyxy,
            confidence=arrays.confidence,
            class_id=np.array(class_ids, np.int64),
            tracker_id=arrays.tracker_id,
            data={"class_name": arrays.labels, "target": arrays.targets, "frame": arrays.frame},
        )
