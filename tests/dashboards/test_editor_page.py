"""Tests of the job editor and the source picker in Chromium, against a real server."""

import re

import pytest
import yaml
from playwright.sync_api import expect

from followspot import Box
from followspot.operators.sources import synthetic
from tests.dashboards.specs import GATE
from tests.helpers import seek_videos
from tests.helpers.browser import (
    click_points,
    download_file,
    drag_box,
    drag_mouse,
    get_button,
    get_region,
    ignore_failed_requests,
    open_editor,
    start_job,
    wait_for_frame,
)

SIZE = (640, 360)
TRIANGLE = [(100, 100), (300, 100), (300, 300)]
ONLY_DRAWN_LABEL = "Follow only what I draw"


def capture_job_request(page):
    """Click Start, and return the pipeline that the page sends. The server does not receive it."""
    # Chromium logs no error for an aborted request of this kind.
    page.route("**/v1/jobs", lambda route: route.abort("aborted"))
    with page.expect_request("**/v1/jobs") as request_info:
        get_button(page, "Start").click()
    return request_info.value.post_data_json


def approximate_points(points):
    return [pytest.approx(list(point), abs=1) for point in points]


def test_drawing_survives_enter_reload_and_an_unclosed_zone(page):
    open_editor(page, "clip.mp4")
    page.get_by_label("Follow everything that moves").check()
    drag_box(page, SIZE, Box(20, 200, 80, 50))
    for label in ("Name of this target", "Name of the job"):
        page.get_by_label(label).fill("van")
        page.keyboard.press("Enter")
    get_button(page, "Mask").click()
    click_points(page, SIZE, [(500, 10), (600, 10), (600, 90)])
    get_button(page, "Zone").click()
    click_points(page, SIZE, TRIANGLE)

    page.reload()
    expect(page.get_by_label("Name of this target")).to_have_value("van")
    assert page.url.endswith("#/new")
    get_button(page, "Zone").click()
    click_points(page, SIZE, [(400, 200), (450, 200)])
    get_button(page, "Start").click()
    expect(page.get_by_role("alert")).to_contain_text("“zone 2” needs at least three corners")
    get_button(page, "Remove zone 2").click()
    pipeline = capture_job_request(page)
    assert pipeline["name"] == "van"
    assert pipeline["sources"][0]["targets"][0]["box"] == pytest.approx([20, 200, 80, 50], abs=1)
    assert pipeline["operators"] == [
        {"type": "motion", "masks": [approximate_points([(500, 10), (600, 10), (600, 90)])]},
        {"type": "zone", "name": "zone 1", "points": approximate_points(TRIANGLE)},
    ]
    get_button(page, "Sign out").click()
    assert page.evaluate("sessionStorage.length") == 0


def test_box_cannot_be_drawn_while_frame_loads(page):
    open_editor(page, "clip.mp4")
    held_routes = []
    page.route("**/v1/preview", lambda route: held_routes.append(route), times=1)
    with page.expect_request("**/v1/preview"):
        page.get_by_label("Time").fill("0.4")
    drag_box(page, SIZE, Box(20, 200, 80, 50))
    expect(page.get_by_role("status", name="Loading")).to_be_visible()
    expect(page.get_by_label("Name of this target")).to_have_count(0)
    held_routes[0].continue_()
    wait_for_frame(page, 10)
    drag_box(page, SIZE, Box(20, 200, 80, 50))
    expect(get_region(page, "What to follow")).to_contain_text("frame 10")


def test_scrubber_reaches_last_frame_whatever_the_headers_say(page, server):
    for file_name, video in seek_videos.SEEK_VIDEOS.items():
        seek_videos.write_small_video(server.media_directory / file_name, **video.options)
    last_index = seek_videos.FRAME_COUNT - 1
    for file_name, video in seek_videos.SEEK_VIDEOS.items():
        open_editor(page, file_name)
        expect(page.get_by_label("Time")).to_have_attribute("max", str(video.last_frame_time))
        page.get_by_label("Time").press("End")
        wait_for_frame(page, last_index)
        expect(get_button(page, "Next frame")).to_be_disabled()
        get_button(page, "Previous frame").click()
        wait_for_frame(page, last_index - 1)
        get_button(page, "Choose other footage").click()
        (server.media_directory / file_name).unlink()


def test_job_is_reopened_with_another_anchor_and_run_again(page, server, tmp_path):
    # The line reaches the van's centre, but not the bottom of its box.
    van_box = synthetic.get_van_box(0.4)
    points = [[110, 100], [110, round(van_box.y + 0.8 * van_box.h)]]
    line = {"type": "line", "name": "chest", "points": points}
    job_id = server.create_job(GATE | {"until": 2}, operators=[line])
    server.wait_for_job(job_id)
    page.goto(f"{server.url}/#/jobs/{job_id}")
    expect(page.locator(".target .anchor")).to_have_attribute("cy", "250")
    assert server.get_events(job_id, type="crossed") == []
    expect(get_region(page, "Counts over time")).to_contain_text(re.compile(r"0\s*chest"))
    pipeline_path = download_file(page, "Pipeline, YAML", tmp_path / "pipeline.yaml")
    assert yaml.safe_load(pipeline_path.read_text())["operators"] == [line]

    page.get_by_role("link", name="Edit and run again").click()
    expect(page.get_by_label(ONLY_DRAWN_LABEL)).to_be_checked()
    get_button(page, "Settings of chest").click()
    get_button(page, "Centre").click()
    expect(page.locator(".target .anchor")).to_have_attribute("cy", "228")
    page.get_by_label("Name of the rightward direction").fill("in")
    drag_mouse(page, SIZE, points[0], (110, 40))
    new_job_id = start_job(page)
    expect(get_region(page, "Counts over time")).to_contain_text(re.compile(r"1\s*chest\W+in"))
    pipeline = server.get(f"/v1/jobs/{new_job_id}/pipeline")
    assert pipeline["sources"] == [GATE | {"until": 2}]
    changes = {"anchor": "centre", "direction_names": {"rightward": "in"}}
    moved_points = approximate_points([(110, 40), points[1]])
    assert pipeline["operators"] == [line | changes | {"points": moved_points}]


def test_detector_is_default_and_its_download_is_shown(page, server):
    status = server.get("/v1/detector") | {"state": "missing", "labels": []}
    page.route(re.compile("/v1/detector(/download)?$"), lambda route: route.fulfill(json=status))
    open_editor(page, "clip.mp4")
    expect(page.get_by_label("Detect people and vehicles")).to_be_checked()
    expect(page.get_by_text("The first start downloads the detector")).to_be_visible()
    for label in ("bicycle", "motorcycle", "bus", "truck"):
        get_button(page, label).click()
    page.get_by_label("Another class").fill("dog")
    page.keyboard.press("Enter")
    get_button(page, "Line").click()
    drag_mouse(page, SIZE, (300, 50), (300, 300))
    page.get_by_role("group", name="Classes to count").get_by_text("dog").click()
    # A direction's name stays with its side of the line when the line turns.
    page.get_by_label("Name of the rightward direction").fill("in")
    drag_mouse(page, SIZE, (300, 300), (600, 100))

    status.update(state="downloading", downloaded_bytes=50_000_000, total_bytes=167_000_000)
    get_button(page, "Start").click()
    expect(page.get_by_text("Downloading the detector: 50.0 MB of 167.0 MB")).to_be_visible()
    status.update(state="failed")
    expect(page.get_by_role("alert")).to_contain_text("could not download the detector")
    status.update(state="ready", labels=["car", "dog", "person"])
    detect, line = capture_job_request(page)["operators"]
    assert detect == {"type": "detect", "classes": ["person", "car", "dog"]}
    assert (line["classes"], line["direction_names"]) == (["dog"], {"upward": "in"})


def test_drawn_and_automatic_targets_look_different(page, server):
    open_editor(page, "street.mp4")
    page.get_by_label("Follow everything that moves").check()
    drag_box(page, SIZE, Box(500, 20, 60, 60))
    start_job(page)
    events = get_region(page, "Events")
    expect(events).to_contain_text("drawn 1 appeared")
    expect(events).to_contain_text("#1 appeared")


def test_uploads_are_dated_ordered_and_deletable(page, server, clip):
    def upload_file(name, content):
        file = {"name": name, "mimeType": "video/mp4", "buffer": content}
        page.locator("input[type=file]").set_input_files(file)

    def list_upload_names():
        return [item["name"][7:] for item in server.get("/v1/media", folder="upload:")["items"]]

    earlier_names = list_upload_names()
    page.get_by_role("link", name="New job").click()
    upload_file("notes.mp4", b"not video")
    expect(page.get_by_role("alert")).to_have_text(re.compile("^notes.mp4: cannot be read as"))
    for name in ("a.mp4", "z.mp4", "cafe\u0301.mp4"):
        upload_file(name, clip.read_bytes())
        get_button(page, "Choose other footage").click()
    rows = get_region(page, "A recording on this computer").get_by_role("listitem")
    expect(rows).to_contain_text([re.compile(r"^café\.mp4.*\d{4}, \d+:\d\d"), "z.mp4", "a.mp4"])
    get_button(page, "Delete z.mp4").click()
    get_button(page, "Delete for good").click()
    expect(get_button(page, "Delete z.mp4")).to_have_count(0)
    assert list_upload_names() == ["café.mp4", "a.mp4", *earlier_names]
    ignore_failed_requests(page, "422")


def test_errors_name_their_cause_in_users_terms(page, server, clip):
    alert = page.get_by_role("alert")
    page.get_by_role("link", name="New job").click()
    page.route("**/v1/uploads", lambda route: route.fulfill(json={"max_bytes": 900}), times=1)
    page.locator("input[type=file]").set_input_files(clip)
    expect(alert).to_contain_text("the server has room for 1 kB")
    page.route("**/v1/uploads/*", lambda route: route.abort("connectionreset"), times=1)
    page.locator("input[type=file]").set_input_files(clip)
    expect(alert).to_have_text(re.compile("^The connection to the server was lost[^k]*$"))

    page.locator("input[type=file]").set_input_files(clip)
    page.get_by_label(ONLY_DRAWN_LABEL).check()
    get_button(page, "Start").click()
    expect(alert).to_contain_text("There is nothing to follow")
    drag_box(page, SIZE, Box(20, 200, 80, 50))
    get_button(page, "Line").click()
    drag_mouse(page, SIZE, (300, 50), (300, 300))
    page.get_by_label("Name of the rightward direction").fill("a\tb")
    get_button(page, "Start").click()
    expect(alert).to_contain_text("The line “line 1”: direction")
    page.get_by_label("Name of the rightward direction").clear()
    upload = server.get("/v1/media", folder="upload:")["items"][0]
    server.request("DELETE", f"/v1/uploads/{upload['name']}", 204)
    get_button(page, "Start").click()
    expect(alert).to_have_text("clip.mp4: no such file")
    ignore_failed_requests(page, "422|ERR_CONNECTION_RESET")
