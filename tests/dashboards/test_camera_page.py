"""A camera's lifecycle in Chromium, against a real server and MediaMTX."""

import csv
import re
import signal
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.helpers import video_factory
from tests.helpers.browser import (
    PHONE_OPTIONS,
    click_points,
    download_file,
    drag_box,
    drag_mouse,
    get_button,
    get_region,
    ignore_failed_requests,
    open_dashboard,
)
from tests.helpers.cameras import PASSWORD, VideoPublisher
from tests.helpers.processes import find_free_port
from tests.helpers.server_process import ServerProcess

FRAME_SIZE = (640, 360)
NAME = "Loading bay at the north entrance"
STREAM_PATH = "lifecycle"


@pytest.fixture
def restartable_server(tmp_path):
    """A server that can be killed, and that restarts on the same port."""
    with ServerProcess(tmp_path, f"--port={find_free_port()}") as server:
        yield server


def open_link(page, name, scope="main"):
    page.locator(scope).get_by_role("link", name=name).click()


def expect_health(page, state):
    expect(page.locator("header .badge")).to_have_text(state)


def add_camera_with_a_wrong_password(page, mediamtx):
    expect(page.get_by_text("There are no cameras yet")).to_be_visible()
    open_link(page, "Add a camera")
    page.get_by_label("Name", exact=True).fill(NAME)
    page.get_by_label("Camera URL").fill(mediamtx.build_url(STREAM_PATH, "wrong"))
    page.get_by_label("Follow only what I draw").check()
    page.get_by_label("Keep a video clip of each event").check()
    page.get_by_label("Seconds after").fill("1")
    get_button(page, "Add camera").click()
    expect_health(page, "failed")
    expect(page.locator("header .health")).to_contain_text(re.compile("No video since.*password"))


def correct_the_password(page):
    open_link(page, "Settings")
    url_field = page.get_by_label("Camera URL")
    url_field.fill(url_field.input_value().replace("***", PASSWORD, 1))
    get_button(page, "Save").click()
    expect(page.get_by_text("Saved", exact=True)).to_be_visible()
    assert PASSWORD not in url_field.input_value()
    expect_health(page, "running")


def add_named_target(page):
    open_link(page, "Live")
    expect(get_button(page, "Freeze")).to_be_enabled()
    drag_box(page, FRAME_SIZE, video_factory.get_lap_box(0))
    page.get_by_label("Target name").fill("<b>van</b>")
    page.keyboard.press("Enter")
    expect(get_region(page, "Targets")).to_contain_text(re.compile("<b>van</b>.*tracking"))


def draw_and_move_shapes(page, server):
    open_link(page, "Lines and zones")
    drag_mouse(page, FRAME_SIZE, (500, 40), (500, 320))
    get_button(page, "Zone").click()
    click_points(page, FRAME_SIZE, [(5, 100), (400, 100), (400, 350), (5, 350)])
    get_button(page, "Save").click()
    expect(page.get_by_text("Not saved yet")).to_be_hidden()
    get_button(page, "Move").click()
    drag_mouse(page, FRAME_SIZE, (500, 40), (560, 40))
    get_button(page, "Save").click()
    expect(page.get_by_text("Not saved yet")).to_be_hidden()
    (camera,) = server.get("/v1/cameras")["items"]
    assert camera["operators"][0]["points"][0] == pytest.approx([560, 40], abs=2)
    assert camera["reconnects"] == 0


def replay_enter_event(page):
    open_link(page, "Events", "nav")
    page.get_by_label("Camera", exact=True).select_option(label=NAME)
    page.get_by_label("Kind of event").select_option("enter")
    events = get_region(page, "Events").get_by_role("listitem")
    expect(events).to_have_count(1)
    expect(events).to_contain_text(re.compile(rf"entered zone 1.*{NAME} · \w+ \d+"))
    events.get_by_role("button").click()
    page.wait_for_function("() => document.querySelector('dialog video')?.currentTime > 0")
    expect(page.get_by_role("dialog").locator(".marking.zone")).to_be_visible()
    page.keyboard.press("Escape")

    page.get_by_label("From").fill(f"{datetime.now(UTC) + timedelta(days=1):%Y-%m-%dT%H:%M}")
    expect(page.get_by_text("No event matches")).to_be_visible()
    page.get_by_label("From").fill("")
    expect(events).to_have_count(1)
    page.get_by_label("Class").fill("bus")
    page.keyboard.press("Enter")
    expect(events).to_have_count(0)


def check_views_on_a_phone(browser, server):
    (camera,) = server.get("/v1/cameras")["items"]
    selectors = {
        "cameras": ".camera-picture img",
        "cameras/new": "form",
        "events": ".events li",
        "tokens": "form",
        f"cameras/{camera['id']}/live": ".target rect",
        f"cameras/{camera['id']}/shapes": ".marking.zone",
        f"cameras/{camera['id']}/counts": ".chart canvas",
        f"cameras/{camera['id']}/settings": ".field-grid",
    }
    with open_dashboard(browser, server, **PHONE_OPTIONS) as page:
        for route, selector in selectors.items():
            page.goto(f"{server.url}/#/{route}")
            expect(page.locator(selector).first).to_be_visible()
            assert page.evaluate("document.documentElement.scrollWidth") == 390, route
        assert page.get_by_role("heading", name=NAME).bounding_box()["height"] < 70


def test_camera_lifecycle(browser, restartable_server, mediamtx, parked_van_h264, tmp_path):
    with open_dashboard(browser, restartable_server, timezone_id="Asia/Kolkata") as page:
        with mediamtx.publish_stream(STREAM_PATH, VideoPublisher(parked_van_h264)) as publisher:
            add_camera_with_a_wrong_password(page, mediamtx)
            correct_the_password(page)
            add_named_target(page)
            draw_and_move_shapes(page, restartable_server)
            open_link(page, "Cameras", "nav")
            tile = page.get_by_role("link", name=NAME)
            expect(tile).to_contain_text(re.compile("0 line 1: leftward.*1 zone 1: entered"))
            expect(tile.locator("img")).to_be_visible()

            (camera,) = restartable_server.get("/v1/cameras")["items"]
            restartable_server.request(
                "PATCH", f"/v1/cameras/{camera['id']}", json={"timeout_seconds": 3}
            )
            expect_health(page, "running")
            publisher.is_video_enabled = False
            expect_health(page, "reconnecting")
            expect(tile).to_contain_text("No video since")
            expect(page.get_by_text("1 without video")).to_be_visible()
            publisher.is_video_enabled = True
            expect_health(page, "running")

            restartable_server.terminate(signal.SIGKILL)
            expect_health(page, "unknown")
            tile.click()
            expect(page.get_by_role("alert")).to_contain_text("The server cannot be reached")
            restartable_server.start()
            expect_health(page, "running")
            expect(get_region(page, "Targets")).to_contain_text(re.compile("van.*tracking"))
            check_views_on_a_phone(browser, restartable_server)
            replay_enter_event(page)

            page.goto(f"{restartable_server.url}/#/cameras/{camera['id']}/counts")
            get_button(page, "Pause").click()
            expect_health(page, "paused")
            with download_file(page, "Download CSV", tmp_path / "counts.csv").open() as file:
                entries = [row for row in csv.DictReader(file) if row["type"] == "enter"]
            assert sum(int(row["count"] or 0) for row in entries) == 1
            assert entries[-1]["start"].endswith(":00:00+05:30")
            get_button(page, "Resume").click()
            expect_health(page, "running")

            get_button(page, "Remove").click()
            get_button(page, "Keep it").click()
            assert restartable_server.get("/v1/cameras")["items"]
            get_button(page, "Remove").click()
            get_button(page, "Remove for good").click()
            expect(page.get_by_text("There are no cameras yet")).to_be_visible()
        ignore_failed_requests(page, "ERR_CONNECTION|ERR_EMPTY_RESPONSE|404|409")
        assert page.console_messages == []
