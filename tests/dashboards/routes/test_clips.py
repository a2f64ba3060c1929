"""Event clips through a real server, from recordings and from an RTSP camera."""

import io

import av
import numpy as np
import pytest

from tests.helpers import video_factory
from tests.helpers.cameras import VideoPublisher
from tests.helpers.processes import wait_until
from tests.pipeline.service.test_cameras import VAN, add_camera, create_zone

GATE = {"type": "line", "name": "gate", "points": [[250, 0], [250, 360]]}


def track_lap(server, file_name, codec="libx264", **spec):
    """Track the van's first four seconds in a new file, and return the job's id and crossing."""
    images = list(video_factory.generate_lap_images())[:40]
    path = server.media_directory / file_name
    video_factory.encode_video(path, images, codec, fps=video_factory.FPS, g=10, b="1M")
    source = {"name": "lap", "uri": file_name, "targets": [VAN], "start_time": "2027-01-31T08:00Z"}
    job_id = server.create_job(source, operators=[GATE], **spec)
    assert server.wait_for_job(job_id)["state"] == "succeeded"
    (crossing,) = server.get_events(job_id, type="crossed")
    return job_id, crossing


def assert_boxes_match_video(description, response):
    """Assert that the van is inside its row's box in each frame. Return the frames' count."""
    boxes = {round(row["time"], 3): row["box"] for row in description["trajectory"]}
    matched_count = 0
    with av.open(io.BytesIO(response.content)) as clip:
        for image in clip.decode(video=0):
            if box := boxes.get(round(float(response.headers["X-Time"]) + image.time, 3)):
                mask = video_factory.compute_orange_mask(image.to_ndarray(format="bgr24"), 60)
                assert np.nonzero(mask)[1].mean() == pytest.approx(box[0] + box[2] / 2, abs=9)
                matched_count += 1
    return matched_count


def test_a_recording_event_has_a_clip_in_each_style_until_its_job_is_deleted(server):
    sink = {"type": "clips", "events": ["crossed"], "before_seconds": 1, "after_seconds": 1}
    job_id, crossing = track_lap(server, "lap.avi", "mpeg4", sinks=[sink])
    details = server.get(f"/v1/events/{crossing['id']}")
    description = details.pop("clip")
    assert details == crossing | {"no_clip_reason": None}
    assert description["markings"] == [GATE]
    assert description["start_utc"] == "2027-01-31T08:00:00.000Z"
    assert description["until"] - description["since"] == pytest.approx(2)
    url = description["url"]
    assert assert_boxes_match_video(description, server.get(url, stream=True)) == 21
    for style in ("plain", "original", "annotated", "blurred"):
        assert assert_boxes_match_video(description, server.get(url, style=style)) == 21
    part = server.request("GET", url, 206, headers={"Range": "bytes=100-199"})
    assert part.content == server.get(url).content[100:200]
    assert server.assert_rejected("GET", f"{url}?before=61")["field"] == "before"
    file_paths = {file["path"] for file in server.get(f"/v1/jobs/{job_id}/files")}
    assert file_paths == {
        "clips/lap/clips.jsonl",
        f"clips/lap/00h00m{description['since']:06.3f}s.mp4",
    }

    (server.media_directory / "lap.avi").write_bytes(b"replaced")
    assert "has changed" in server.get(f"/v1/events/{crossing['id']}")["no_clip_reason"]
    server.assert_rejected("GET", url, 409)
    cache_directory = server.data_directory / "clips/cache"
    cached_count = len(list(cache_directory.iterdir()))
    server.request("DELETE", f"/v1/jobs/{job_id}", 204)
    server.assert_rejected("GET", f"/v1/events/{crossing['id']}", 404)
    wait_until(lambda: len(list(cache_directory.iterdir())) <= cached_count - 4)


def test_a_camera_clip_survives_a_kill_and_is_deleted_with_the_camera(
    server, mediamtx, parked_van_h264
):
    with (
        mediamtx.publish_stream("clips", VideoPublisher(parked_van_h264)),
        add_camera(server, name="clips", uri=mediamtx.build_url("clips")) as camera,
    ):
        camera.wait_for_state("running")
        camera.add_van()
        (start,) = camera.wait_for_events(type="started")
        assert "clips are off" in server.get(f"/v1/events/{start['id']}")["no_clip_reason"]
        server.assert_rejected("GET", f"/v1/events/{start['id']}/clip", 404)

        settings = {"events": ["enter"], "before_seconds": 1, "after_seconds": 60}
        camera.edit_settings(clips=settings, operators=[create_zone("yard")])
        (entry,) = camera.wait_for_events(type="enter")
        event_url = f"/v1/events/{entry['id']}"
        wait_until(
            lambda: (server.get(event_url)["clip"] or {}).get("until", 0) > entry["time"] + 1
        )
        server.kill_actors("CameraWorker")
        camera.wait_for_events(type="gap")
        description = server.get(event_url, after=0.5)["clip"]
        assert [marking["name"] for marking in description["markings"]] == ["yard"]
        response = server.get(description["url"], after=0.5)
        assert assert_boxes_match_video(description, response) >= 5
        (segment_path,) = server.data_directory.glob("clips/[0-9]*/*.mp4")
    wait_until(lambda: not segment_path.parent.exists())
