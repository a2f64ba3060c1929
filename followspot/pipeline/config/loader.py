"""Loading and validation of a pipeline."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from followspot.errors import FieldError
from followspot.io.text import read_text
from followspot.pipeline.config.document import YamlDocument
from followspot.pipeline.config.paths import PathResolver
from followspot.pipeline.config.plan import Plan
from followspot.pipeline.config.plan_builder import build_plan
from followspot.pipeline.config.schema import PipelineSpec
from followspot.pipeline.config.validation_errors import translate_validation_errors

MAX_DOCUMENT_BYTES = 2 * 2**20


def load_pipeline(path: Path) -> Plan:
    """Return the checked plan of a pipeline file. Errors name their line and key."""
    document = YamlDocument(read_text(path, MAX_DOCUMENT_BYTES), str(path))
    with document.locate_errors():
        if not (spec := validate_pipeline(document.data)).sinks:
            raise FieldError("a pipeline needs at least one sink", "sinks")
        plan = build_plan(spec, PathResolver(path.absolute().parent), path)
        plan.check_inputs()
    return plan


def validate_pipeline(data: Any) -> PipelineSpec:
    """Validate parsed YAML or JSON against the schema, raising FieldError if it is invalid."""
    try:
        return PipelineSpec.model_validate(data)
    except ValidationError as error:
        raise translate_validation_errors(error.errors(), PipelineSpec) from None
