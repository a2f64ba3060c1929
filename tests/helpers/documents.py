"""Reading and writing the text files that tests use: manual pages, pipelines and CSV results."""

import csv
import json
import re
from pathlib import Path

from followspot.types import Box

REPOSITORY_ROOT = Path(__file__).parents[2]
ALIAS_BOMB = "k0: &k0 x\n" + "".join(
    f"k{depth + 1}: &k{depth + 1} [{f'*k{depth}, ' * 9}]\n" for depth in range(12)
)
"""A short YAML document whose aliases expand to 9**12 values."""


def read_code_blocks(page_path, language):
    """Return the `language` code blocks of the Markdown file at `page_path`."""
    return re.findall(
        f"```{language}\n(.*?)```", (REPOSITORY_ROOT / page_path).read_text(), re.DOTALL
    )


def write_pipeline(directory, **spec):
    """Write `spec` to `directory`/p.yaml, and return that path."""
    directory.mkdir(exist_ok=True)
    path = directory / "p.yaml"
    path.write_text(json.dumps(spec))
    return path


def read_csv_rows(path):
    """Return the rows of a CSV file as dictionaries of strings."""
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def parse_row_box(row):
    """Return the box in the x, y, w and h columns of a result row."""
    return Box.of([row[column] for column in "xywh"])
