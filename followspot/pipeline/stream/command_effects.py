"""How a command that adds, drops or moves a target changes a source's state."""

from typing import Any

from followspot.pipeline.stream.commands import create_refusal_event
from followspot.pipeline.stream.messages import CommandInput
from followspot.pipeline.stream.state import StreamState
from followspot.trackers.base import Scene
from followspot.types import Event


def apply_command(
    state: StreamState, message: CommandInput, automatic_scene: Scene[Any] | None, max_targets: int
) -> list[Event]:
    """Apply the command to `state`, and return its `refused` event, if any.

    `automatic_scene` holds the automatic targets, and is None without a finder.
    """
    command = message.command
    backfilled_targets = state.backfill_scene.targets
    state.backfill_scene = Scene()
    if (reason := _get_refusal_reason(state, message, max_targets)) is not None:
        return [create_refusal_event(command, message.position, reason)]

    if command.is_keyframe:
        _apply_keyframe(state, message, backfilled_targets)
    elif (start := command.start) is None:
        _drop_target(state, command.target, automatic_scene)
    elif message.position and start.frame <= message.position.frame:
        state.scene.targets |= backfilled_targets
    else:
        state.scene.schedule_start(start)
    return []


def _drop_target(state: StreamState, name: str, automatic_scene: Scene[Any] | None) -> None:
    scene = state.scene
    scene.targets.pop(name, None)
    if automatic_scene is not None and name in state.association.tracks:
        state.association.remove_track(name, automatic_scene)
    state.given_targets.drop_target(name)
    scene.pending_starts[:] = [start for start in scene.pending_starts if start.target != name]


def _apply_keyframe(
    state: StreamState, message: CommandInput, backfilled_targets: dict[str, Any]
) -> None:
    """Continue a camera's target from its backfill, or as absent. It becomes a user's."""
    name = message.command.target
    state.association.tracks.pop(name, None)
    if name in backfilled_targets:
        state.scene.targets |= backfilled_targets
        state.given_targets.release_target(name)
    else:
        time = message.position.time if message.position else 0.0
        state.given_targets.hold_target(state.scene, name, time)


def _get_refusal_reason(state: StreamState, message: CommandInput, max_targets: int) -> str | None:
    command = message.command
    if message.refusal_reason is not None:
        return message.refusal_reason
    if command.is_keyframe:
        if not message.position or command.frame > message.position.frame:
            return f"frame {command.frame} has not arrived"
        return None if command.target in state.lifecycle.targets else "the target has ended"
    if command.start is None:
        return None
    scene = state.scene
    if command.target in scene.targets.keys() | state.association.tracks.keys():
        return "another target has that name"
    if len(scene.targets) + len(scene.pending_starts) >= max_targets:
        return f"there are {max_targets} targets already"
    return None
