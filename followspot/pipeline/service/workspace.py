"""The directories that the service's jobs may read and write."""

import asyncio
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from followspot.pipeline.config.loader import validate_pipeline
from followspot.pipeline.config.paths import UPLOAD_PREFIX, SandboxedPathResolver
from followspot.pipeline.config.plan import Plan
from followspot.pipeline.config.plan_builder import build_plan


@dataclass(frozen=True)
class Workspace:
    """Converts between the paths in requests and the paths on the server."""

    data_directory: Path
    media_root: Path

    @property
    def jobs_directory(self) -> Path:
        """The parent of each job's output directory."""
        return self.data_directory / "jobs"

    def get_path_resolver(self, job_id: str = "") -> SandboxedPathResolver:
        """Return the resolver for a job's paths. Omit `job_id` to resolve only inputs."""
        output_directory = self.jobs_directory / job_id
        return SandboxedPathResolver(self.media_root, self.data_directory, output_directory)

    def relativize_paths(self, message: str) -> str:
        """Return `message` with absolute server paths replaced by the forms that requests use."""
        message = message.replace(f"{self.data_directory / 'uploads'}/", UPLOAD_PREFIX)
        media_prefix = re.escape(f"{self.media_root}/")
        return re.sub(f"(?<![^ ]){media_prefix}", "", message)

    async def create_plan(self, document: Any, job_id: str) -> Plan:
        """Validate a pipeline document and resolve its paths, off the event loop."""
        resolver = self.get_path_resolver(job_id)
        return await asyncio.to_thread(lambda: build_plan(validate_pipeline(document), resolver))
