"""Prometheus metrics."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import get_args

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from followspot.pipeline.service.health import HealthState
from followspot.pipeline.service.service import Service
from followspot.pipeline.service.source_supervisor import StoredSourceSupervisor
from followspot.pipeline.store import deliveries, jobs, sources


@dataclass(frozen=True)
class SourceMetric:
    """A metric with one sample for each active source."""

    name: str
    family_type: type[GaugeMetricFamily | CounterMetricFamily]
    description: str
    get_value: Callable[[StoredSourceSupervisor], float]


SOURCE_METRICS = (
    SourceMetric(
        "followspot_source_up",
        GaugeMetricFamily,
        "1 while frames are arriving.",
        lambda source: float(source.state == "running"),
    ),
    SourceMetric(
        "followspot_source_fps",
        GaugeMetricFamily,
        "Frames tracked per second.",
        lambda source: source.fps,
    ),
    SourceMetric(
        "followspot_source_progress",
        GaugeMetricFamily,
        "The fraction of a recording that has been read. 0 for a camera.",
        lambda source: source.health.progress or 0,
    ),
    SourceMetric(
        "followspot_source_lag_seconds",
        GaugeMetricFamily,
        "Time from a frame's arrival to the commit of its rows.",
        lambda source: source.lag or 0,
    ),
    SourceMetric(
        "followspot_source_dropped_frames",
        CounterMetricFamily,
        "Frames that were not tracked.",
        lambda source: source.health.dropped_frames,
    ),
    SourceMetric(
        "followspot_source_reconnects",
        CounterMetricFamily,
        "Failed connections.",
        lambda source: source.health.reconnects,
    ),
    SourceMetric(
        "followspot_source_restarts",
        CounterMetricFamily,
        "Worker processes that died.",
        lambda source: source.restart_count,
    ),
)


async def render_metrics(service: Service) -> bytes:
    """Return all metrics in the Prometheus text format."""
    job_counts = await service.store.run_query(jobs.count_jobs_by_state)
    job_families = await _build_job_families(service)
    registry = CollectorRegistry()
    registry.register(_ServiceCollector(service, job_counts, job_families))
    ProcessCollector(registry=registry)
    return generate_latest(registry)


async def _build_job_families(service: Service) -> list[Metric]:
    """Return the metrics that the store holds for each job, which outlast the job's end."""
    backlogs = await service.store.run_query(deliveries.sum_backlogs)
    return [
        _build_job_gauge(
            "followspot_undelivered_events",
            "Events that are still to be sent to a receiver.",
            {backlog.job_id: backlog.pending_count for backlog in backlogs},
        ),
        _build_job_gauge(
            "followspot_refused_events",
            "Events that a receiver rejected as invalid.",
            {backlog.job_id: backlog.refused_count for backlog in backlogs},
        ),
        _build_job_gauge(
            "followspot_sources_with_warnings",
            "Sources that have a warning.",
            await service.store.run_query(sources.count_sources_with_warnings),
        ),
    ]


def _build_job_gauge(name: str, description: str, values_by_job_id: dict[str, int]) -> Metric:
    family = GaugeMetricFamily(name, description, labels=["job_id"])
    for job_id, value in values_by_job_id.items():
        family.add_metric([job_id], value)
    return family


class _ServiceCollector(Collector):
    def __init__(
        self, service: Service, job_counts: dict[str, int], job_families: list[Metric]
    ) -> None:
        self._service = service
        self._job_counts = job_counts
        self._job_families = job_families

    def collect(self) -> Iterator[Metric]:
        job_family = GaugeMetricFamily("followspot_jobs", "Jobs by state.", labels=["state"])
        for state in get_args(jobs.JobState):
            job_family.add_metric([state], self._job_counts.get(state, 0))
        yield job_family
        yield from self._job_families
        yield GaugeMetricFamily(
            "followspot_store_bytes",
            "The size of the database.",
            self._service.store.path.stat().st_size,
        )
        yield GaugeMetricFamily(
            "followspot_camera_room",
            "The maximum number of live sources.",
            self._service.pool.camera_capacity,
        )
        yield from self._collect_camera_metrics()
        yield from self._collect_source_metrics()

    def _collect_camera_metrics(self) -> Iterator[Metric]:
        state_family = GaugeMetricFamily(
            "followspot_cameras", "Cameras by health.", labels=["state"]
        )
        up_family = GaugeMetricFamily(
            "followspot_camera_up",
            "1 while frames are being tracked. A paused camera has no sample.",
            labels=["camera_id", "name"],
        )
        state_counts: Counter[str] = Counter()
        for camera_id, runner in self._service.camera_manager.runners.items():
            state = runner.get_health().state
            state_counts[state] += 1
            if state != "paused":
                up_family.add_metric([camera_id, runner.camera.name], float(state == "running"))
        for state in get_args(HealthState):
            state_family.add_metric([state], state_counts[state])
        yield state_family
        yield up_family

    def _collect_source_metrics(self) -> Iterator[Metric]:
        active_sources = {
            (job_id, source_name): source
            for job_id, job in self._service.job_manager.running_jobs.items()
            for source_name, source in job.sources.items()
            if source.has_worker or source.task.source.live
        }
        for camera_id, runner in self._service.camera_manager.runners.items():
            if runner.supervisor:
                active_sources[camera_id, runner.camera.name] = runner.supervisor
        for metric in SOURCE_METRICS:
            family = metric.family_type(
                metric.name, metric.description, labels=["job_id", "source"]
            )
            for labels, source in active_sources.items():
                family.add_metric(labels, metric.get_value(source))
            yield family
