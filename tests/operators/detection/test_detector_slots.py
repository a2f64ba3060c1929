"""The queue in which cameras wait for the detector."""

import os
import tempfile
import threading

from followspot.operators.detection.detector_slots import hold_detector_slot
from tests.helpers.processes import wait_until


def test_calls_run_in_arrival_order_and_ignore_a_dead_process(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(os, "process_cpu_count", lambda: 2)
    order = []

    def take_turn(number):
        with hold_detector_slot():
            order.append(number)

    threads = [threading.Thread(target=take_turn, args=(number,)) for number in range(3)]
    with hold_detector_slot():
        (directory,) = tmp_path.iterdir()
        for count, thread in enumerate(threads, start=2):
            thread.start()
            wait_until(lambda count=count: len(list(directory.iterdir())) == count)
        assert order == []
    for thread in threads:
        thread.join()
    (directory / "0-1").touch()
    take_turn(3)
    assert order == [0, 1, 2, 3]
    assert list(directory.iterdir()) == []
