"""Tests of the dashboard on a touch screen that is 390 pixels wide."""

import pytest
from playwright.sync_api import expect

from tests.dashboards.specs import GATE, LAPS, LINE
from tests.helpers import video_factory
from tests.helpers.browser import convert_to_screen_point, get_button, get_region, open_editor

SIZE = (640, 360)
SCREEN_WIDTH = 390
JOB_NAME = "north-forecourt-camera-2027-01-08"


def swipe_frame(page, dx, dy):
    """Move a touch point by CSS pixels from the middle of the drawable frame."""
    x, y = convert_to_screen_point(page, SIZE, (320, 180))
    session = page.context.new_cdp_session(page)
    for step in range(6):
        point = {"x": x + dx * step / 5, "y": y + dy * step / 5}
        event = {"type": "touchMove" if step else "touchStart", "touchPoints": [point]}
        session.send("Input.dispatchTouchEvent", event)
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def tap_points(page, points):
    for point in points:
        page.touchscreen.tap(*convert_to_screen_point(page, SIZE, point))


def assert_no_horizontal_overflow(page):
    assert page.evaluate("document.documentElement.scrollWidth") == SCREEN_WIDTH


def test_swipe_scrolls_editor_and_taps_draw(phone_page):
    page = phone_page
    open_editor(page, "clip.mp4")
    assert_no_horizontal_overflow(page)
    tap_points(page, [(20, 200), (120, 260)])
    names = page.get_by_label("Name of this target")
    expect(names).to_have_count(1)
    get_button(page, "Line").tap()
    tap_points(page, [(500, 50), (500, 300)])
    expect(page.get_by_label("Name of this line")).to_have_count(1)
    get_button(page, "Box").tap()
    swipe_frame(page, 30, -80)
    page.wait_for_function("() => scrollY > 0")
    expect(names).to_have_count(1)
    expect(get_button(page, "Cancel")).to_have_count(0)


def test_swipe_adds_no_target_to_running_job(phone_page, server):
    page = phone_page
    video_factory.write_looped_video(server.media_directory / "phone-laps.mp4", 30_000)
    job_id = server.create_job(LAPS | {"uri": "phone-laps.mp4"})
    page.goto(f"{server.url}/#/jobs/{job_id}")
    get_button(page, "Freeze").tap()
    assert_no_horizontal_overflow(page)
    swipe_frame(page, 80, 30)
    tap_points(page, [(500, 20), (600, 100)])
    with page.expect_request("**/targets") as request_info:
        get_button(page, "Follow").tap()
    assert request_info.value.post_data_json["box"] == pytest.approx([500, 20, 100, 80], abs=3)
    assert sum(url.endswith("/targets") for url in page.requested_urls) == 1
    expect(get_region(page, "Targets")).to_contain_text("added-1")


def test_names_fit_on_few_lines(phone_page, server):
    page = phone_page
    job_id = server.create_job(GATE | {"until": 1}, name=JOB_NAME, operators=[LINE])
    server.wait_for_job(job_id)
    page.get_by_role("link", name="Jobs").tap()
    link = page.get_by_role("link", name=JOB_NAME)
    assert link.bounding_box()["height"] < 50
    assert_no_horizontal_overflow(page)
    link.tap()
    page.get_by_label("Target", exact=True).select_option("1")
    assert page.get_by_role("heading", name=JOB_NAME).bounding_box()["height"] < 70
    assert_no_horizontal_overflow(page)
