"""A supervision script with followspot in place of ByteTrack. Its arguments: VIDEO OUTPUT.mp4."""

import sys

import cv2
import numpy as np
import supervision as sv

import followspot


def detect_vehicles(image):
    """Return the orange regions of `image`, such as the demo's van. Use your own model here."""
    mask = cv2.inRange(image, (0, 100, 210), (60, 160, 255))
    _, _, regions, _ = cv2.connectedComponentsWithStats(mask)
    xywh = regions[1:][regions[1:, cv2.CC_STAT_AREA] > 500, :4].astype(float)
    return sv.Detections(
        xyxy=sv.xywh_to_xyxy(xywh),
        confidence=np.full(len(xywh), 0.9),
        class_id=np.zeros(len(xywh), int),
    )


video_path, output_path = sys.argv[1:]
video_info = sv.VideoInfo.from_video_path(video_path)
tracker = followspot.Tracker(fps=video_info.fps)
line = sv.LineZone(sv.Point(130, 0), sv.Point(130, video_info.height))
annotators = [sv.BoxAnnotator(), sv.TraceAnnotator(), sv.LabelAnnotator()]

with sv.VideoSink(output_path, video_info) as sink:
    for image in sv.get_video_frames_generator(video_path):
        detections = detect_vehicles(image)
        detections = tracker.update(image, detections=detections).to_supervision()
        line.trigger(detections)
        for annotator in annotators:
            image = annotator.annotate(image, detections)
        sink.write_frame(image)

print("crossings:", line.in_count + line.out_count)
