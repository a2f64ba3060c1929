"""When a source's results are committed, and when it is checkpointed."""

from dataclasses import dataclass

RECORDING_CHECKPOINT_INTERVAL_SECONDS = 0.5
CAMERA_CHECKPOINT_INTERVAL_SECONDS = 10.0


@dataclass(frozen=True, kw_only=True)
class CommitPolicy:
    """How one task's results reach its supervisor. The default takes no checkpoints."""

    checkpoint_interval_seconds: float | None = None
    """Wall-clock time between periodic checkpoints. None disables all checkpoints."""
    commits_each_frame: bool = False
    """Whether each frame's results are committed without waiting for a checkpoint, so that rows can
    be ahead of it. Events and commands then force one, or they could repeat after a crash."""
    uses_store: bool = False
    """Whether rows and thumbnails go to the store. If so, the worker writes no output files."""

    @property
    def takes_checkpoints(self) -> bool:
        return self.checkpoint_interval_seconds is not None

    @property
    def commits_only_at_checkpoints(self) -> bool:
        """Whether results are buffered until a checkpoint, so that each is stored exactly once."""
        return self.uses_store and not self.commits_each_frame


def select_commit_policy(*, is_live: bool, uses_store: bool) -> CommitPolicy:
    """Return the policy of a supervised task.

    A camera cannot be read again, so it always has checkpoints. A recording needs them only in
    the store: a batch run restarts it from its first frame.
    """
    if is_live:
        return CommitPolicy(
            checkpoint_interval_seconds=CAMERA_CHECKPOINT_INTERVAL_SECONDS,
            commits_each_frame=True,
            uses_store=uses_store,
        )
    if uses_store:
        return CommitPolicy(
            checkpoint_interval_seconds=RECORDING_CHECKPOINT_INTERVAL_SECONDS, uses_store=True
        )
    return CommitPolicy()
