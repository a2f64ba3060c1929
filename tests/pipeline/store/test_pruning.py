import asyncio
import time
from contextlib import closing

from followspot.pipeline.service.retention import SECONDS_PER_DAY, RetentionPolicy, RetentionWorker
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.event_filter import EventFilter
from followspot.pipeline.store.events import list_events
from tests.helpers.store_factory import ORIGIN, create_finished_job, list_observations


def run_retention(data_directory, now, **policy):
    """Apply the retention policy once, and return the remaining observations and event records."""
    with closing(Store(data_directory)) as store:
        worker = RetentionWorker(store, data_directory, RetentionPolicy(**policy))
        asyncio.run(worker.run_once(now))
        event_records = store.run_query_blocking(list_events, EventFilter(), after=None, limit=9999)
        return store.run_query_blocking(list_observations), event_records


def test_default_policy_deletes_nothing(tmp_path):
    create_finished_job(tmp_path, source_count=1, target_count=2, frame_count=100, live=True)
    observations, _ = run_retention(tmp_path, ORIGIN + 9999 * SECONDS_PER_DAY)
    assert len(observations) == 200


def test_retention_continues_after_a_failed_pass(tmp_path, monkeypatch, caplog):
    async def run_two_passes(store):
        worker = RetentionWorker(store, tmp_path, RetentionPolicy())
        pass_times = asyncio.Queue()

        async def fail_pass(now):
            pass_times.put_nowait(now)
            worker.request_run()
            await asyncio.sleep(0)
            raise OSError("input/output error")

        monkeypatch.setattr(worker, "run_once", fail_pass)
        task = asyncio.create_task(worker.run_periodically())
        for _ in range(2):
            await asyncio.wait_for(pass_times.get(), 30)
        task.cancel()

    with closing(Store(tmp_path)) as store:
        asyncio.run(run_two_passes(store))
    assert "input/output error" in caplog.text


def test_expired_camera_rows_are_deleted_and_the_file_shrinks(tmp_path):
    create_finished_job(tmp_path, source_count=1, target_count=20, frame_count=6000, live=True)
    database_path = tmp_path / "followspot.db"
    original_size = database_path.stat().st_size
    now = ORIGIN + SECONDS_PER_DAY + 550
    observations, event_records = run_retention(tmp_path, now, keep_days=1)
    assert len(observations) == 20 * 500
    assert observations[0].time == 550
    assert 550 <= min(record.event.time for record in event_records) < 560
    assert database_path.stat().st_size < original_size / 2


def test_recording_expires_by_the_finish_time_of_its_job(tmp_path):
    create_finished_job(tmp_path, source_count=1, target_count=2, frame_count=100)
    observations, _ = run_retention(tmp_path, time.time(), keep_days=1)
    assert len(observations) == 200
    assert run_retention(tmp_path, time.time() + 2 * SECONDS_PER_DAY, keep_days=1) == ([], [])


def test_downsampling_keeps_one_row_per_target_second_and_state(tmp_path):
    create_finished_job(tmp_path, source_count=1, target_count=20, frame_count=900, live=True)
    original, original_events = run_retention(tmp_path, now=0)
    downsampled, remaining_events = run_retention(tmp_path, ORIGIN + 60.5, thin_after_days=0)

    def list_group_keys(observations):
        return [
            (observation.target, int(observation.time), observation.state)
            for observation in observations
            if observation.time < 60
        ]

    assert sorted(list_group_keys(downsampled)) == sorted(set(list_group_keys(original)))
    assert set(downsampled) < set(original)
    recent_row_count = 20 * 300
    assert downsampled[-recent_row_count:] == original[-recent_row_count:]
    assert remaining_events == original_events
