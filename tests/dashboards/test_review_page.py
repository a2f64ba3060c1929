"""Tests of corrections in the review view in Chromium, against a real server."""

import re

import pytest
from playwright.sync_api import expect

from followspot import Box
from followspot.operators.sources import synthetic
from tests.dashboards.specs import GATE, LAPS
from tests.helpers import video_factory
from tests.helpers.browser import (
    drag_box,
    get_button,
    get_region,
    ignore_failed_requests,
    wait_for_frame,
)
from tests.helpers.documents import parse_row_box

SIZE = (640, 360)
BACKGROUND_BOX = Box(500, 20, 80, 60)


def open_finished_job(page, server, source, **spec):
    """Run a job for `source`, open its review, and return its id."""
    job_id = server.create_job(source, **spec)
    server.wait_for_job(job_id)
    page.goto(f"{server.url}/#/jobs/{job_id}")
    wait_for_frame(page, 0)
    return job_id


def create_short_source(**boxes_by_name):
    """Return a source of the street's first two seconds, with a target for each box."""
    targets = [{"name": name, "box": list(box)} for name, box in boxes_by_name.items()]
    return GATE | {"until": 2, "targets": targets}


def undo_correction(page, description):
    button = get_button(page, f"Undo: {description}")
    button.click()
    expect(button).to_have_count(0)


def test_keyframes_correct_a_track_and_can_be_undone(page, server):
    line = {"type": "line", "name": "door", "points": [[130, 0], [130, 360]]}
    source = create_short_source(van=BACKGROUND_BOX)
    job_id = open_finished_job(page, server, source, operators=[line])
    original_rows = server.get_rows(job_id)
    events = get_region(page, "Events")
    page.get_by_label("Time", exact=True).fill("0.4")
    wait_for_frame(page, 10)
    page.locator(".target rect").click(force=True)
    get_button(page, "Draw its box here").click()
    van_box = synthetic.get_van_box(0.4)
    drag_box(page, SIZE, van_box)
    expect(events).to_contain_text("van crossed door rightward")
    expect(page.locator(".target rect")).to_have_attribute("x", re.compile(r"^[45]\d(\.|$)"))
    assert parse_row_box(server.get_rows(job_id)[10]) == pytest.approx(van_box, abs=1.5)

    get_button(page, "Next frame").click()
    wait_for_frame(page, 11)
    get_button(page, "Absent from here").click()
    expect(events).not_to_contain_text("van crossed door rightward")
    expect(get_button(page, "Undo: Box for van at frame 10")).to_be_disabled()
    assert {row["state"] for row in server.get_rows(job_id)[11:]} == {"lost"}

    undo_correction(page, "van absent from frame 11")
    expect(events).to_contain_text("van crossed door rightward")
    undo_correction(page, "Box for van at frame 10")
    expect(events).not_to_contain_text("van crossed door rightward")
    assert server.get_rows(job_id) == original_rows


def test_targets_are_renamed_split_merged_deleted_and_added(page, server):
    source = create_short_source(van=synthetic.get_van_box(0), wall=BACKGROUND_BOX)
    open_finished_job(page, server, source)
    names = get_region(page, "Timeline").locator(".name")

    def rename_target(name):
        get_button(page, "Rename").click()
        page.get_by_label("New name").fill(name)
        page.keyboard.press("Enter")

    names.first.click()
    rename_target("wall")
    expect(page.get_by_role("alert")).to_contain_text("wall")
    get_button(page, "Cancel").click()
    rename_target("bus/7")
    expect(names).to_have_text(["bus/7", "wall"])
    page.get_by_label("Time", exact=True).fill("1")
    wait_for_frame(page, 25)
    get_button(page, "Split here").click()
    expect(names).to_have_count(3)
    get_button(page, "Merge").click()
    page.get_by_label("The target that is also bus/7").select_option(index=1)
    get_button(page, "Merge").click()
    expect(names).to_have_text(["bus/7", "wall"])
    page.get_by_label("Target", exact=True).select_option("wall")
    get_button(page, "Delete target").click()
    expect(names).to_have_text(["bus/7"])
    undo_correction(page, "wall deleted")
    expect(names).to_have_text(["bus/7", "wall"])

    page.get_by_label("Target", exact=True).select_option("")
    get_button(page, "Add a missed target").click()
    wait_for_frame(page, 25)
    drag_box(page, SIZE, Box(300, 20, 60, 60))
    expect(names).to_have_text(["bus/7", "wall", "drawn 1"])
    ignore_failed_requests(page, "409")


def test_anomalies_are_stepped_through(page, server):
    job_id = open_finished_job(page, server, GATE)
    anomalies = server.get(f"/v1/jobs/{job_id}/anomalies")["items"]
    anomalies.sort(key=lambda anomaly: anomaly["frame"])
    assert "redetection" in [anomaly["type"] for anomaly in anomalies]
    stepper = page.get_by_role("group", name="Doubtful moments")
    for number, anomaly in enumerate(anomalies, 1):
        get_button(page, "Next doubtful moment").click()
        wait_for_frame(page, anomaly["frame"])
        expect(stepper).to_contain_text(f"{number} of {len(anomalies)}")
        expect(page.get_by_label("Target", exact=True)).to_have_value(anomaly["target"])
    expect(get_button(page, "Next doubtful moment")).to_be_disabled()


def test_correction_of_running_job_waits_for_its_end(page, server):
    video_factory.write_looped_video(server.media_directory / "long-laps.mp4", 30_000)
    job_id = server.create_job(LAPS | {"uri": "long-laps.mp4"})
    # Review covers only the frames that were tracked when it opened.
    server.wait_for_job(job_id, lambda job: job["frames"] > 2)
    page.goto(f"{server.url}/#/jobs/{job_id}")
    get_button(page, "Review").click()
    page.get_by_label("Target", exact=True).select_option("1")
    get_button(page, "Next frame").click()
    wait_for_frame(page, 1)
    get_button(page, "Absent from here").click()
    expect(page.get_by_text("Applies when tracking has finished")).to_be_visible()
    get_button(page, "Stop").click()
    get_button(page, "Stop for good").click()
    expect(get_button(page, "Undo: #1 absent from frame 1")).to_be_enabled()
    expect(page.locator(".timeline-bar .lost")).to_have_count(1)
    assert server.get_rows(job_id)[-1]["state"] == "lost"
