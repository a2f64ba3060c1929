import pytest

from tests.dashboards.specs import GATE, LINE

JSON_HEADERS = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("body", "expected_field", "expected_fragment"),
    [
        ({"sources": [{"name": "a"}]}, "sources[0].uri", "required"),
        ({"sources": [GATE | {"uri": "none.mp4"}]}, "sources[0].uri", "no such file"),
        ({"sources": [GATE], "tracker": {"type": "os:system"}}, "tracker.type", "longterm"),
        ({"sources": [GATE], "tracker": {"device": "cuda"}}, "tracker.device", "GPU"),
        ({"sources": [GATE], "operators": [{"type": "a.b:C"}]}, "operators[0].type", "'line'"),
        ({"sources": [GATE], "operators": [LINE | {"points": []}]}, "operators[0].points", "2 p"),
        ({"sources": [GATE], "operators": [LINE | {"nam": 1}]}, "operators[0].nam", "name, points"),
        ([], None, "a mapping"),
    ],
)
def test_validation_error_names_the_field(server, body, expected_field, expected_fragment):
    error = server.assert_rejected("POST", "/v1/jobs", json=body)
    assert error["code"] == "invalid"
    assert error["field"] == expected_field
    assert expected_fragment in error["message"]


def test_routing_errors_have_the_error_schema(server):
    assert server.assert_rejected("GET", "/v1/jobs/none", 404)["field"] == "id"
    assert server.assert_rejected("GET", "/v2", 404)["code"] == "not_found"
    assert server.assert_rejected("PUT", "/v1/jobs", 405)["code"] == "method_not_allowed"


@pytest.mark.parametrize("body", ["{", "[" * 10**6, b'"\xff"'], ids=["syntax", "depth", "encoding"])
def test_malformed_json_is_rejected(server, body):
    server.assert_rejected("POST", "/v1/jobs", 422, content=body, headers=JSON_HEADERS)


def test_oversized_body_is_rejected_with_or_without_content_length(server):
    chunked_body = iter([b" " * 2**20] * 3)
    for body in (" " * 2**22, chunked_body):
        server.assert_rejected("POST", "/v1/jobs", 413, content=body, headers=JSON_HEADERS)
