"""OpenCV's CSRT on one video, as a subprocess of step_speed.py. It needs OpenCV's contrib build.

python benchmarks/csrt.py VIDEO X Y W H

Each line on stdin is a number of frames to track. The reply on stdout is their CPU seconds.
"""

import sys
import time

import cv2


def main(video_path: str, *initial_box: str) -> None:
    cv2.setNumThreads(1)
    capture = cv2.VideoCapture(video_path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    tracker = cv2.TrackerCSRT_create()
    _, image = capture.read()
    tracker.init(image, [round(float(value)) for value in initial_box])
    for line in sys.stdin:
        cpu_seconds = 0.0
        for _ in range(int(line)):
            _, image = capture.read()
            start_time = time.process_time()
            tracker.update(image)
            cpu_seconds += time.process_time() - start_time
        print(cpu_seconds, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
