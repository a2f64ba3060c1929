"""Test data that the sink tests share."""

import json

TARGET_NAME = "<b>=van"
"""It is unsafe in HTML unless escaped."""


def read_json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
