"""Converts the targets of older checkpoints, which were objects with an appearance model each."""

import math
from typing import Any

import numpy as np

from followspot.checkpoint import Fields, rename_fields, saved
from followspot.trackers.common.redetection import RENAMED_TARGET_FIELDS
from followspot.trackers.longterm.motion import INITIAL_INNOVATION
from followspot.trackers.longterm.search import pad_descriptors
from followspot.trackers.longterm.table import (
    ANCHOR,
    CURRENT,
    DISTRACTOR_COUNT,
    DISTRACTORS,
    FIRST,
    LIFETIME,
    TRAJECTORY_COUNT,
    VIEW_COUNT,
    VIEWS,
)
from followspot.trackers.nn.geometry import EMBEDDING_SIZE

# Rows of a version-2 `embeddings` array.
_FIRST_ROW = 0
_RECENT_ROW = 1
_VIEWS_START = 2
_DISTRACTORS_START = 18

_DISTRACTOR_AGE_SECONDS = 10
"""Version 2 stored no distractor's position. At this age, only its appearance counts."""


@saved(
    "longterm.memory",
    rename_fields(
        colours="colors",
        identities="embeddings",
        lasting_template="long_term_template",
        lasting_identity="long_term_embedding",
        kept_at="long_term_update_time",
        views="view_count",
    ),
)
class _StoredMemory(dict[str, Any]):
    """The fields of an appearance model, which only `upgrade_target_version_2` reads."""


def upgrade_target_version_1(stored: Fields) -> Fields:
    """Return the fields under their version-2 names."""
    fields = rename_fields(
        **RENAMED_TARGET_FIELDS,
        memory="appearance_model",
        sure_w="confident_w",
        sure_h="confident_h",
        first_aspect="initial_aspect",
        trim="output_scale",
        thing="object_id",
        bias="box_bias",
        vx="velocity_x",
        vy="velocity_y",
        usual="baseline_score",
        steady="is_steady",
        left_picture="has_left_frame",
        shown="output_box",
    )(stored)
    fields["reference_luma"], fields["reference_box"] = fields.pop("elsewhere")
    return fields


def upgrade_target_version_2(stored: Fields) -> Fields:
    """Return the fields of a target that is a table row. Its moving averages start again."""
    memory = stored["appearance_model"]
    boxes = np.tile([stored[name] for name in "xywh"], (TRAJECTORY_COUNT, 1)).astype(float)
    boxes[ANCHOR, 2:] = (stored["confident_w"], stored["confident_h"])
    times = np.full(TRAJECTORY_COUNT, float(stored["seen_at"]))
    times[DISTRACTORS] -= _DISTRACTOR_AGE_SECONDS
    output_box = stored["output_box"]
    gap_time = stored.get("gap_time")

    embeddings = memory["embeddings"]
    descriptors = np.zeros((VIEWS.stop, EMBEDDING_SIZE), np.float32)
    long_term_embedding = memory["long_term_embedding"]
    descriptors[[ANCHOR, LIFETIME]] = long_term_embedding / np.linalg.norm(long_term_embedding)
    descriptors[[FIRST, CURRENT]] = embeddings[[_FIRST_ROW, _RECENT_ROW]]
    descriptors[VIEWS] = embeddings[_VIEWS_START:][:VIEW_COUNT]
    descriptors[DISTRACTORS] = embeddings[_DISTRACTORS_START:][:DISTRACTOR_COUNT]

    unchanged_names = (
        *("score", "lost", "query", "last_search_time"),
        *("output_scale", "box_bias", "is_steady"),
    )
    columns = {name: stored[name] for name in unchanged_names} | {
        "rank": stored.get("rank", 0),
        "boxes": boxes,
        "times": times,
        "velocities": (stored["velocity_x"], stored["velocity_y"], 0, 0),
        "initial_shape": stored["initial_aspect"] ** np.array([0.5, -0.5]),
        "mean_innovation": INITIAL_INNOVATION,
        "is_reported": output_box is not None,
        "output_box": (*output_box.centre, *output_box[2:]) if output_box else boxes[CURRENT],
        "gap_time": math.nan if gap_time is None else gap_time,
        "templates": np.split(memory["templates"], 2),
        "long_term_template": memory["long_term_template"],
        "descriptors": pad_descriptors(descriptors),
        "lacks_signatures": True,
        "view_count": min(memory["view_count"], VIEW_COUNT),
        "distractor_weights": descriptors[DISTRACTORS].any(1),
    }
    return {
        "name": stored["name"],
        "object_id": stored["object_id"],
        "reference_luma": stored["reference_luma"],
        "gap_reference": stored.get("gap_reference"),
        "columns": columns,
    }
