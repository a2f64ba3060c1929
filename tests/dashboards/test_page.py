"""End-to-end tests of the dashboard in Chromium, against a real server."""

import re

import cv2
import pytest
from playwright.sync_api import expect

from followspot import Box
from followspot.operators.sources import synthetic
from tests.helpers import cameras, video_factory
from tests.helpers.browser import (
    click_points,
    download_file,
    drag_box,
    drag_mouse,
    get_button,
    get_display_scale,
    get_region,
    ignore_failed_requests,
    start_job,
    wait_for_frame,
)
from tests.helpers.commands import run_cli
from tests.helpers.documents import parse_row_box, read_csv_rows

SIZE_360P = (640, 360)
SIZE_1080P = (1920, 1080)
HTML_NAME = '<img src=x onerror="console.log(1)">'
"""A name that writes to the console if the page renders it as HTML."""


def test_shapes_drawn_on_scaled_frame_are_sent_in_source_pixels(page, server, tmp_path):
    images = (cv2.resize(image, SIZE_1080P) for image in synthetic.generate_street(seconds=1.2))
    synthetic.write_video(server.media_directory / "large/gate 1.mp4", images)
    van_box = Box(*(3 * value for value in synthetic.get_van_box(0.4)))
    page.get_by_role("link", name="New job").click()
    page.get_by_role("button", name="large").click()
    page.get_by_role("button", name="gate 1.mp4").click()
    page.get_by_label("Follow only what I draw").check()
    page.get_by_label("Time").fill("0.4")
    wait_for_frame(page, 10)
    assert get_display_scale(page, SIZE_1080P) < 0.5
    drag_box(page, SIZE_1080P, van_box)
    page.get_by_label("Name of this target").fill(HTML_NAME)
    get_button(page, "Line").click()
    drag_mouse(page, SIZE_1080P, (330, 100), (330, 1000))
    get_button(page, "Zone").click()
    click_points(page, SIZE_1080P, [(50, 500), (900, 500), (900, 1000), (50, 1000), (50, 500)])
    pipeline_path = download_file(page, "Download pipeline.yaml", tmp_path / "pipeline.yaml")
    job_id = start_job(page)
    expect(get_region(page, "Events")).to_contain_text(f"{HTML_NAME} crossed line 1 rightward")
    expect(get_region(page, "Events")).to_contain_text("entered zone 1")

    server.wait_for_job(job_id)
    server_rows = server.get_rows(job_id)
    assert (server_rows[0]["frame"], server_rows[0]["target"]) == ("10", HTML_NAME)
    assert parse_row_box(server_rows[0]) == pytest.approx(van_box, abs=2.5)
    run_cli("run", pipeline_path)
    batch_rows = read_csv_rows(tmp_path / "out/gate-1.csv")
    assert [row | {"source": "gate-1"} for row in batch_rows] == server_rows


def test_box_can_be_drawn_on_upload_by_keyboard(page, server, clip):
    page.get_by_role("link", name="New job").click()
    page.locator("input[type=file]").set_input_files(clip)
    page.get_by_role("application").focus()
    for key in ["Enter", *["Shift+ArrowRight"] * 30, *["Shift+ArrowDown"] * 20, "Enter"]:
        page.keyboard.press(key)
    page.get_by_label("Follow everything that moves").check()
    job_id = start_job(page)
    server.wait_for_job(job_id)
    assert parse_row_box(server.get_rows(job_id)[0]) == (320, 180, 30, 20)


def test_live_view_continues_after_camera_reconnects(page, server, mediamtx, parked_van_h264):
    target_list = get_region(page, "Targets")
    event_list = get_region(page, "Events")
    with mediamtx.publish_stream("page", cameras.VideoPublisher(parked_van_h264)):
        job_id = server.create_job({"name": "gate", "uri": mediamtx.build_url("page")})
        page.goto(f"{server.url}/#/jobs/{job_id}")
        expect(get_button(page, "Freeze")).to_be_enabled()
        drag_box(page, SIZE_360P, video_factory.get_lap_box(0))
        get_button(page, "Follow").click()
        expect(target_list).to_contain_text(re.compile("added-1.*tracking"))
        expect(event_list).to_contain_text("added-1 appeared")
    expect(page.get_by_text("No video. Reconnecting…")).to_be_visible()
    expect(page.locator("header .badge")).to_have_text("reconnecting")
    expect(event_list).to_contain_text("The camera dropped out")
    with mediamtx.publish_stream("page", cameras.VideoPublisher(parked_van_h264)):
        expect(event_list).to_contain_text("The video is back")
        expect(page.locator("dl")).to_contain_text(re.compile(r"lag\d+ ms.*reconnects[1-9]"))
        get_button(page, "Freeze").click()
        frame_index = page.get_by_role("application").get_attribute("data-frame")
        rectangle = page.locator(".target rect")
        drawn_box = Box.of([rectangle.get_attribute(key) for key in ("x", "y", "width", "height")])
        stored_row = next(row for row in server.get_rows(job_id) if row["frame"] == frame_index)
        assert drawn_box == parse_row_box(stored_row)
        get_button(page, "Unfreeze").click()
        get_button(page, "Drop added-1").click()
        get_button(page, "Drop it").click()
        expect(target_list).to_contain_text("Nothing is being followed")

        page.get_by_role("link", name="Jobs").click()
        expect(get_button(page, "Stop")).to_be_visible()
        page.requested_urls.clear()
        page.wait_for_timeout(600)
        assert not any("snapshot" in url for url in page.requested_urls)
        get_button(page, "Stop").click()
        get_button(page, "Stop for good").click()
        server.wait_for_job(job_id)
    page.goto(f"{server.url}/#/jobs/{job_id}")
    expect(page.get_by_alt_text("Heat map")).to_be_visible()


def test_finished_job_can_be_reviewed_exported_and_deleted(page, server, tmp_path):
    # Browsers cannot decode MPEG-4 Part 2, so playback depends on the server's transcoding.
    video_path = server.media_directory / "old.avi"
    video_factory.encode_video(video_path, synthetic.generate_street(), "mpeg4", b="3M")
    source = {"name": "gate", "uri": "old.avi", "targets": [{"box": synthetic.get_van_box(0)}]}
    line = {"type": "line", "name": "door", "points": [[480, 0], [480, 360]]}
    job_id = server.create_job(source, name=HTML_NAME, operators=[line])
    server.wait_for_job(job_id)
    (crossing,) = server.get_events(job_id, type="crossed")
    page.goto(f"{server.url}/#/jobs/{job_id}")

    expect(page.get_by_role("heading", name=HTML_NAME, exact=True)).to_be_visible()
    lost_events = server.get_events(job_id, type="lost")
    assert lost_events
    lost_intervals = get_region(page, "Timeline").locator(".timeline-bar .lost")
    expect(lost_intervals).to_have_count(len(lost_events))
    expect(get_region(page, "Counts over time")).to_contain_text("1 door: rightward")
    page.get_by_role("button", name="crossed door").click()
    expect(page.get_by_role("dialog", name="Event clip")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator(".frame[role=img]")).to_have_attribute("data-frame", str(crossing["frame"]))
    expect(page.locator(".target rect")).to_have_count(1)
    page.get_by_role("slider", name="Time").fill("3.5")
    get_button(page, "Play").click()
    expect(page.get_by_text(re.compile(r"0:0[56]\.\d / 0:07"))).to_be_visible()
    assert page.locator("video").evaluate("video => video.videoWidth") == 640
    expect(page.get_by_text("0:07.9 / 0:07.9")).to_be_visible()
    expect(get_button(page, "Play")).to_be_visible()
    page.get_by_role("region", name="Where targets").scroll_into_view_if_needed()
    expect(page.get_by_alt_text("Heat map")).to_be_visible()
    rows_path = download_file(page, "Trajectories, CSV", tmp_path / "rows.csv")
    assert read_csv_rows(rows_path) == server.get_rows(job_id)
    events_path = download_file(page, "Events, CSV", tmp_path / "events.csv")
    assert len(read_csv_rows(events_path)) == len(server.get_events(job_id))

    get_button(page, "Delete").click()
    get_button(page, "Delete for good").click()
    page.wait_for_url(re.compile("#/jobs$"))
    server.assert_rejected("GET", f"/v1/jobs/{job_id}", 404)


def test_warnings_and_backlog_are_displayed(page, server):
    line = {"type": "line", "name": "door", "points": [[480, 0], [480, 360]]}
    job_id = server.create_job({"name": "gate", "uri": "clip.mp4"}, name="empty", operators=[line])
    job = server.wait_for_job(job_id)
    page.get_by_role("link", name="Jobs").click()
    expect(page.get_by_role("listitem").filter(has_text="empty").first).to_contain_text("1 warning")

    # The mocked response has a backlog, so the page keeps polling, and then gets the real job.
    backlog = {"undelivered_events": 37, "refused_events": 0}
    receiver = {"type": "webhook", "address": "hooks", "error": HTML_NAME} | backlog
    warnings = [{"source": "gate", "message": HTML_NAME, "incomplete": True}, *job["warnings"]]
    response = job | backlog | {"receivers": [receiver]}
    response["sources"] = [job["sources"][0] | {"warnings": warnings}]
    page.route(f"**/v1/jobs/{job_id}", lambda route: route.fulfill(json=response))
    page.goto(f"{server.url}/#/jobs/{job_id}")
    expect(page.locator(".notice")).to_contain_text(
        [f"Incomplete result: {HTML_NAME}", "Nothing can start", "37 events not delivered yet"]
    )
    page.unroute(f"**/v1/jobs/{job_id}")
    expect(page.locator(".notice")).to_contain_text(["Nothing can start a target"])
    expect(page.locator(".notice")).to_have_count(1)


def test_api_errors_are_displayed(page, server):
    (server.media_directory / "broken.mp4").write_text("not video")
    page.get_by_role("link", name="New job").click()
    page.get_by_role("button", name="broken.mp4").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be read as video")
    page.goto(f"{server.url}/#/jobs/none")
    expect(page.get_by_text("There is no such job")).to_be_visible()
    ignore_failed_requests(page, "422|404")


def test_token_is_removed_from_url_and_unusable_from_other_origins(page, server):
    expect(get_button(page, "Sign out")).to_be_visible()
    assert page.url == f"{server.url}/"
    assert page.context.cookies() == []

    def serve_embedding_page(request):
        request.start_response(Content_Type="text/html")
        request.wfile.write(f'<iframe src="{server.url}/"></iframe>'.encode())

    with cameras.run_http_server(serve_embedding_page) as url:
        cross_origin_page = page.context.new_page()
        cross_origin_page.goto(url)
        script = "url => fetch(url, {credentials: 'include'}).then(() => 'read', () => 'blocked')"
        assert cross_origin_page.evaluate(script, f"{server.url}/v1/jobs") == "blocked"
        assert "Sign out" not in cross_origin_page.frames[1].content()
    get_button(page, "Sign out").click()
    page.get_by_label("Token").fill(server.token)
    get_button(page, "Sign in").click()
    expect(page.get_by_role("link", name="New job")).to_be_visible()
