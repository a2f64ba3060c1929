"""The clip player in Chromium, opened from a job's events."""

import re

import av
import pytest
from playwright.sync_api import expect

from tests.dashboards.routes.test_clips import track_lap
from tests.helpers.cameras import run_silent_camera
from tests.helpers.processes import wait_until
from tests.helpers.video_factory import FPS, get_lap_box


def open_clip(page, server, job_id, event_text):
    page.goto(f"{server.url}/#/jobs/{job_id}")
    page.get_by_role("region", name="Events").get_by_role("button", name=event_text).click()
    return page.get_by_role("dialog", name="Event clip")


@pytest.mark.parametrize(("file_name", "codec"), [("play.mp4", "libx264"), ("play.avi", "mpeg4")])
def test_a_clip_plays_on_a_phone_with_its_overlay_and_is_exported(
    phone_page, server, file_name, codec
):
    page = phone_page
    job_id, crossing = track_lap(server, file_name, codec)
    dialog = open_clip(page, server, job_id, "crossed gate")
    expect(dialog.get_by_role("timer")).to_contain_text(re.compile(r"2027, \d+:\d\d:01"))
    dialog.get_by_role("button", name="Pause").click()
    expect(dialog.locator(".marking")).to_contain_text("gate")

    dialog.get_by_role("slider").fill("3.05")
    expect(dialog.get_by_role("timer")).to_contain_text(re.compile(r":\d\d:03"))
    box_x = float(dialog.locator(".target rect").get_attribute("x"))
    assert box_x == pytest.approx(get_lap_box(3 * FPS).x, abs=5)
    dialog.get_by_role("slider").press("Home")
    expect(dialog.get_by_role("timer")).to_contain_text(re.compile(r":\d\d:00"))
    assert dialog.evaluate("dialog => dialog.scrollWidth <= dialog.clientWidth")
    assert dialog.bounding_box()["width"] <= 390

    with page.expect_download() as download:
        dialog.get_by_role("button", name="Download blurred").click()
    assert download.value.suggested_filename == f"event-{crossing['id']}-blurred.mp4"
    with av.open(str(download.value.path())) as clip:
        assert clip.streams.video[0].frames == 40
    page.keyboard.press("Escape")
    expect(dialog).to_have_count(0)


def test_an_event_without_a_clip_says_why(page, server):
    with run_silent_camera() as url:
        job_id = server.create_job({"name": "silent", "uri": url, "timeout_seconds": 0.2})
        wait_until(lambda: server.get_events(job_id))
        dialog = open_clip(page, server, job_id, "dropped out")
        expect(dialog).to_contain_text("This event has no clip, because its source has sent no")
