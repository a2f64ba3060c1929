"""The order of a source's frames and its commands' inputs."""

import time
from itertools import groupby

from followspot.operators.sources import synthetic
from followspot.operators.sources.recording import Recording
from followspot.pipeline.config.task import Task
from followspot.pipeline.stream.checkpoint_format import StreamCursor
from followspot.pipeline.stream.commands import TargetCommand
from followspot.pipeline.stream.input_reader import (
    COMMAND_INPUTS_PER_FRAME,
    LAGGING_COMMAND_INPUTS_PER_FRAME,
    InputReader,
)
from followspot.pipeline.stream.messages import BackfillInput, FrameInput

COMMAND_FRAME = 40


def test_backfill_slows_down_while_the_source_lags_and_skips_no_frame(street_video):
    def list_backfill_runs(arrival_time):
        task = Task("a", Recording((street_video,)))
        reader = task.open_source()
        reader.health.arrival_time = arrival_time
        inputs = InputReader(task, reader, StreamCursor())
        messages = []
        for message in inputs.read_inputs():
            messages.append(message)
            if isinstance(message, FrameInput) and message.frame.index == COMMAND_FRAME:
                inputs.commands.add_command(TargetCommand(1, "van", synthetic.get_van_box(0)))
            inputs.is_stopping = inputs.commands.last_command_number == 1
        runs = (list(run) for kind, run in groupby(messages, type) if kind is BackfillInput)
        return [[message.frame.index for message in run] for run in runs]

    for arrival_time, expected_length in (
        (None, COMMAND_INPUTS_PER_FRAME),
        (time.time() - 1, LAGGING_COMMAND_INPUTS_PER_FRAME),
    ):
        runs = list_backfill_runs(arrival_time)
        assert max(map(len, runs)) == expected_length
        indices = [index for run in runs for index in run]
        assert indices == list(range(len(indices)))
        assert indices[-1] > COMMAND_FRAME
