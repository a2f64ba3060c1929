import shutil

import cv2
import numpy as np

from followspot.operators.sources import synthetic
from followspot.operators.sources.video_file import VideoFile
from tests.helpers import video_factory
from tests.helpers.commands import VAN_BOX_ARGUMENT


def test_snapshot_shows_the_requested_frame_of_a_recording(server, finished_job_id):
    url = f"/v1/jobs/{finished_job_id}/snapshot"
    response = server.get(url, source="gate", frame=50, longest=320)
    assert response.headers["x-frame"] == "50"
    assert response.headers["x-time"] == "2.0"
    assert response.headers["x-width"] == "640"
    image = video_factory.decode_jpeg_response(response)
    original = list(synthetic.generate_street())[50]
    expected = cv2.resize(original, (320, 180), interpolation=cv2.INTER_AREA)
    assert np.abs(image.astype(int) - expected).mean() < 5


def test_clip_has_the_requested_duration(server, finished_job_id, tmp_path):
    response = server.get(f"/v1/jobs/{finished_job_id}/clip", source="gate", since=2, seconds=1)
    clip_path = tmp_path / "clip.mp4"
    clip_path.write_bytes(response.content)
    assert VideoFile(clip_path).count_frames() == 25


def test_snapshot_does_not_need_the_jobs_other_input_files(server):
    targets_path = server.media_directory / "once.csv"
    targets_path.write_text(f"frame,target,x,y,w,h\n0,van,{VAN_BOX_ARGUMENT}\n")
    job_id = server.create_job({"name": "a", "uri": "clip.mp4", "targets_file": "once.csv"})
    server.wait_for_job(job_id)
    targets_path.unlink()
    assert server.get(f"/v1/jobs/{job_id}/snapshot", frame=5).headers["x-frame"] == "5"


def test_replaced_recording_is_refused_until_it_is_restored(server, clip, street_video):
    # The two videos begin with the same frames, so only the stored identity tells them apart.
    video_path = shutil.copyfile(clip, server.media_directory / "replaced.mp4")
    job_id = server.create_job({"name": "a", "uri": video_path.name})
    server.wait_for_job(job_id)
    urls = [f"/v1/jobs/{job_id}/{route}" for route in ("snapshot", "clip")]
    shutil.copyfile(street_video, video_path)
    for url in urls:
        message = server.assert_rejected("GET", url, 409)["message"]
        assert message.startswith("replaced.mp4: has changed")
    video_path.unlink()
    server.assert_rejected("GET", urls[0], 409)
    shutil.copyfile(clip, video_path)
    for url in urls:
        server.get(url)
