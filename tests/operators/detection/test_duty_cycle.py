"""The limit on the fraction of a camera's time that motion detection takes."""

from itertools import count

import pytest

from followspot.operators.detection import duty_cycle
from followspot.operators.detection.duty_cycle import (
    MAX_BURST_SECONDS,
    MAX_DUTY_CYCLE,
    DutyCycleLimiter,
)

FPS = 10
DURATION_SECONDS = 60


def list_admitted_frames(monkeypatch, work_seconds):
    monkeypatch.setattr(duty_cycle, "monotonic", count(step=work_seconds).__next__)
    limiter = DutyCycleLimiter()
    indices = []
    for index in range(FPS * DURATION_SECONDS):
        if limiter.is_ready(index / FPS):
            with limiter.measure_work(index / FPS):
                indices.append(index)
    return indices


def test_cheap_work_runs_in_every_frame(monkeypatch):
    assert len(list_admitted_frames(monkeypatch, 0.01)) == FPS * DURATION_SECONDS


def test_expensive_work_runs_in_a_burst_and_then_at_the_duty_cycle(monkeypatch):
    indices = list_admitted_frames(monkeypatch, 0.04)
    assert indices[:8] == list(range(8))
    expected_seconds = MAX_DUTY_CYCLE * DURATION_SECONDS + MAX_BURST_SECONDS
    assert 0.04 * len(indices) == pytest.approx(expected_seconds, abs=0.04)


def test_work_of_any_cost_runs_twice_a_second(monkeypatch):
    assert len(list_admitted_frames(monkeypatch, 5.0)) == 2 * DURATION_SECONDS
