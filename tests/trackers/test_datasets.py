"""The layouts of labelled sequences."""

import cv2
import numpy as np
import pytest

from followspot import InputError
from followspot.trackers.datasets import find_sequences
from followspot.trackers.evaluation.protocol import build_trials

ABSENT_BOX = [np.nan] * 4


def write_sequence(directory, image_subdirectory, text_files, image_count=3):
    """Write images that are each filled with their own number, and `text_files` by name."""
    image_directory = directory / image_subdirectory
    image_directory.mkdir(parents=True)
    for number in range(1, image_count + 1):
        image = np.full((8, 8, 3), number % 256, np.uint8)
        cv2.imwrite(str(image_directory / f"{number}.png"), image)
    for name, text in text_files.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(text, "utf-8")


def test_otb_is_one_based_and_may_have_two_label_files(tmp_path):
    labels = {"groundtruth_rect.1.txt": "", "groundtruth_rect.2.txt": "2\t3\t4\t5\r\n" * 11}
    write_sequence(tmp_path / "Human4", "img", labels, image_count=11)
    (sequence,) = find_sequences(tmp_path)
    (track,) = sequence.read_tracks()
    assert sequence.name == "Human4-2"
    assert track.boxes[0].tolist() == [1, 2, 4, 5]
    assert [frame.planes[0][0, 0, 0] for frame in sequence.read_frames(None)] == list(range(1, 12))


def test_otb_david_skips_its_unlabelled_images(tmp_path):
    labels = {"groundtruth_rect.txt": "1,1,4,4\n" * 2}
    write_sequence(tmp_path / "David", "img", labels, image_count=301)
    (sequence,) = find_sequences(tmp_path)
    assert [path.name for path in sequence.list_media_files()] == ["300.png", "301.png"]


def read_only_sequence(root):
    (sequence,) = find_sequences(root)
    return sequence, sequence.read_tracks()


def test_lasot_is_one_based_and_flags_absent_frames(tmp_path):
    files = {
        "groundtruth.txt": "\ufeff" + "1,2,3,4\n" * 3,
        "full_occlusion.txt": "0,1,0",
        "out_of_view.txt": "0,0,1",
    }
    write_sequence(tmp_path / "cat/cat-1", "img", files)
    sequence, (track,) = read_only_sequence(tmp_path)
    np.testing.assert_equal(track.boxes, [[0, 1, 3, 4], ABSENT_BOX, ABSENT_BOX])
    assert len(sequence.list_media_files()) == 3


def test_got10k_has_absence_cover_a_frame_rate_and_an_unlabelled_split(tmp_path):
    files = {
        "groundtruth.txt": "1.0000,2.0000,3.0000,4.0000\n" * 3,
        "absence.label": "0\n1\n0\n",
        "cover.label": "8\n1\n0\n",
        "meta_info.ini": "[METAINFO]\nurl: https://example.com/a%20b\nanno_fps: 10Hz\n",
    }
    write_sequence(tmp_path / "val/GOT-10k_Val_000001", ".", files)
    write_sequence(tmp_path / "test/GOT-10k_Test_000001", ".", {"groundtruth.txt": "1,2,3,4\n"})
    sequence, (track,) = read_only_sequence(tmp_path)
    np.testing.assert_equal(track.boxes, [[1, 2, 3, 4], ABSENT_BOX, ABSENT_BOX])
    assert [frame.time for frame in sequence.read_frames(None)] == [0, 0.1, 0.2]
    assert sequence.read_attributes() == {}


def test_vot_mixes_masks_polygons_rectangles_and_special_frames(tmp_path):
    regions = {
        "m10,20,3,2,0,2,2,2": [10, 20, 3, 2],
        "m0,0,0,0,0": ABSENT_BOX,
        "1,1,5,2,3,9": [1, 1, 4, 8],
        "0": ABSENT_BOX,
        "1,2,3,4": [1, 2, 3, 4],
        "NaN,NaN,NaN,NaN": ABSENT_BOX,
    }
    files = {
        "groundtruth.txt": "\n".join(regions),
        "sequence": "channels.color=rgb/%08d.png\r\nformat=default\r\nfps=20\r\n",
        "occlusion.label": "0\n1\n",
    }
    write_sequence(tmp_path / "ants1", "rgb", files, image_count=6)
    sequence, (track,) = read_only_sequence(tmp_path)
    np.testing.assert_equal(track.boxes, list(regions.values()))
    assert [frame.time for frame in sequence.read_frames(None, {2})] == [0.1]
    assert sequence.read_attributes()["occlusion"].tolist() == [1]


def test_a_vot_mask_gives_the_bounding_box_of_its_foreground(tmp_path):
    masks = np.random.default_rng(0).random((200, 4, 5)) < 0.2
    masks = masks[masks.any((1, 2))]
    rows = []
    for mask in masks:
        run_ends = np.flatnonzero(np.diff(mask.ravel(), prepend=False))
        run_lengths = np.diff([0, *run_ends, mask.size])
        rows.append("m0,0,5,4," + ",".join(map(str, run_lengths)))
    write_sequence(tmp_path, "color", {"groundtruth.txt": "\n".join(rows)})
    _, (track,) = read_only_sequence(tmp_path)
    assert track.boxes.tolist() == [list(cv2.boundingRect(np.uint8(mask))) for mask in masks]


def test_each_object_of_a_vot_sequence_is_a_sequence(tmp_path):
    files = {f"groundtruth_{name}.txt": "1,2,3,4\n" * 3 for name in ("ball", "cup")}
    write_sequence(tmp_path / "table", "color", files | {"sequence": "fps=30\n"})
    assert [sequence.name for sequence in find_sequences(tmp_path)] == ["table-ball", "table-cup"]


@pytest.mark.parametrize("numbers", [(1, 2, 3), (0, 5, 10)])
def test_cvat_is_zero_based_and_its_shapes_are_not_tracks(tmp_path, numbers):
    rows = [
        f"{numbers[0]},1,0.0,3.5,4.0,5.0,1,2,1.0",
        f"{numbers[0]},-1,1.0,1.0,2.0,2.0,1,1,1.0",
        f"{numbers[0]},-1,5.0,5.0,2.0,2.0,1,1,1.0",
        f"{numbers[1]},1,1.0,3.5,4.0,5.0,1,2,0.0",
        f"{numbers[2]},1,2.0,3.5,4.0,5.0,0,2,1.0",
    ]
    files = {"gt/gt.txt": "\r\n".join(rows), "gt/labels.txt": "person\ncar"}
    write_sequence(tmp_path / "task", "img1", files)
    for image_path, number in zip(sorted(tmp_path.rglob("*.png")), numbers, strict=True):
        image_path.rename(image_path.with_stem(f"{number:06}"))
    _, (track,) = read_only_sequence(tmp_path)
    assert track.frames.tolist() == [0, 1]
    assert track.boxes.tolist() == [[0, 3.5, 4, 5], [1, 3.5, 4, 5]]
    assert track.visible.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("0,1,1,1,2,2\n", "has frame 0, but frames count from 1"),
        ("1,7,1,1,2,2\n1,7,3,3,2,2\n", "id 7 has two boxes in frame 1"),
        ("1,-1,1,1,2,2\n", "draw tracks"),
        ("1.5,1,1,1,2,2\n", "integer frame"),
    ],
)
def test_invalid_mot_rows_are_rejected(tmp_path, labels, message):
    write_sequence(tmp_path, "img1", {"gt/gt.txt": labels})
    with pytest.raises(InputError, match=message):
        read_only_sequence(tmp_path)


def test_motchallenge_has_ids_visibility_and_a_frame_rate(tmp_path):
    labels = "1,7,2,3,4,5,1,1,0.2\n2,7,2,3,4,5,1,1,0.9\n3,7,2,3,4,5,1,1,0\n1,8,1,1,2,2,0,7,1\n"
    labels += "10,9,1,1,2,2,1,1,1\n1,10,1,1,2,2,1,12,1\n"
    files = {"gt/gt.txt": labels, "seqinfo.ini": "[Sequence]\nframeRate=10\n"}
    write_sequence(tmp_path / "MOT17-02", "img1", files, image_count=10)
    (sequence,) = find_sequences(tmp_path)
    assert sequence.name == "MOT17-02"
    assert [track.name for track in sequence.read_tracks()] == ["7", "9"]
    assert [frame.time for frame in sequence.read_frames(None, {2})] == [0.2]
    trial = build_trials(sequence)[0]
    assert trial.start.frame == 1
    assert trial.frames.tolist() == [1, 8, 9]
    np.testing.assert_equal(trial.boxes, [[1, 2, 4, 5], ABSENT_BOX, ABSENT_BOX])


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("1,2,3,4\n", "1 rows for 3 images"),
        ("m0,0,2,2,1,4\n", ":1: the mask's runs do not fit its 2x2 region"),
        ("m0,0,2,x\n", ":1: .* is not a mask"),
        ("1,1,1,2,3,4\n", ":1: has 6 numbers"),
        ("1,2,3,4\n1,2,3\n", ":2: has 3 numbers"),
        ("1,2,3,4\n1,2,3,x\n", ":2: .* is not a row of numbers"),
    ],
)
def test_invalid_labels_are_rejected(tmp_path, labels, message):
    write_sequence(tmp_path / "a", ".", {"groundtruth.txt": labels})
    (sequence,) = find_sequences(tmp_path)
    with pytest.raises(InputError, match=message):
        sequence.list_media_files()
