"""Annotations against the rules of their own format."""

import pytest
from scan.support import NON_FINITE, ODD, RANGE, UNPAIRED, photo, scan, write

BOX, POLYGON = "0 0.5 0.5 0.2 0.2\n", "0 0.1 0.1 0.5 0.1 0.5 0.5\n"
POSE = BOX.strip() + " 0.4 0.4 2" * 5 + "\n"


@pytest.mark.parametrize(
    ("usual", "other", "settings", "detail"),
    [
        (POSE, POSE[:-11], "kpt_shape: [5, 3]", "a row of 17 values"),
        (POSE, BOX, "kpt_shape:\n- 5\n- 3", "a row of 5 values"),
        (POSE, POSE[:-11], "", "a row of 17 values"),
        (POSE, POSE * 2, "kpt_shape: [5, 3]", None),
        (BOX, BOX + "1 0.5 0.5 0.2 0.2 0.93", "", "a row of 6 values"),
        (POLYGON, POLYGON.strip() + " 0.3", "", "a row of 8 values"),
        (POLYGON, POLYGON.strip() + " 0.3 0.6", "", None),
        (POLYGON, POLYGON + BOX, "", "boxes and polygons"),
        (BOX, "0 0.5 0.5 0 0.2", "", "line 1: 0 0.5 0.5 0 0.2"),
        (BOX, BOX + "0 1.3 0.5 0.2 0.2", "", "line 2: 0 1.3 0.5 0.2 0.2"),
        (BOX, "0 12 10 6 4", "", "line 1: 0 12 10 6 4"),
        (BOX, "0 0.95 0.5 0.16 1.02", "", None),
        (BOX, "", "", None),
    ],
)
def test_yolo_rows(usual, other, settings, detail):
    write("data.yaml", f"train: images\nnames: [a, b]\n{settings}\n")
    for number in range(10):
        photo(f"images/{number}.jpg")
        write(f"labels/{number}.txt", other if number == 7 else usual)
    scanned = scan()
    scanned.assert_flags({ODD: ["labels/7.txt"]} if detail else {})
    assert not detail or scanned.report.findings[0].samples[0].detail == detail


def test_keypoints_that_all_disagree_with_kpt_shape():
    write("data.yaml", "train: images\nnames: [a]\nkpt_shape: [5, 2]\n")
    for number in range(4):
        photo(f"images/{number}.jpg")
    labels = [write(f"labels/{number}.txt", POSE) for number in range(4)]
    scan().assert_flags({ODD: labels})


def test_a_sixth_column_everywhere_is_a_fault_only_for_ultralytics():
    for number in range(4):
        photo(f"images/{number}.jpg")
    labels = [write(f"labels/{number}.txt", BOX.strip() + " 0.9") for number in range(4)]
    scan().assert_healthy()
    write("data.yaml", "train: images\nnames: [a]\n")
    scan().assert_flags({ODD: labels})


def coco(annotations, categories):
    images = [
        {"id": n, "file_name": photo(f"images/{n}.jpg"), "height": 24, "width": 32}
        for n in range(len(annotations))
    ]
    return {"images": images, "annotations": annotations, "categories": categories}


def test_coco_boxes_keypoints_and_masks():
    usual = {"category_id": 1, "bbox": [1, 1, 4, 4], "keypoints": [1] * 9}
    changes = [
        ({}, None),
        ({"bbox": [-1, 20, 34, 5]}, None),
        ({"bbox": [31, 1, 2, 2]}, None),
        ({"category_id": 2, "keypoints": [1] * 6}, None),
        ({"segmentation": {"size": [24, 32], "counts": [700, 68]}, "iscrowd": 1}, None),
        ({"segmentation": {"size": [24, 32], "counts": "a1b"}}, None),
        ({"segmentation": [[1, 1, 4, 1, 4, 4]]}, None),
        ({"segmentation": []}, None),
        ({"bbox": [1, 1, 0, 4]}, ODD),
        ({"bbox": [40, 1, 4, 4]}, ODD),
        ({"bbox": None}, ODD),
        ({"bbox": [1, 1, float("nan"), 4]}, NON_FINITE),
        ({"keypoints": [1] * 6}, ODD),
        ({"segmentation": [[1, 1, 4, 1, 4, 4, 2]]}, ODD),
        ({"segmentation": {"size": [24, 32], "counts": [700]}}, ODD),
        ({"segmentation": {"size": [32, 24], "counts": "a1b"}}, UNPAIRED),
    ]
    notes = [{"id": 100 + n, "image_id": n, **usual, **c} for n, (c, _) in enumerate(changes)]
    kinds = [{"id": 1, "keypoints": list("abc")}, {"id": 2, "keypoints": list("ab")}]
    document = coco(notes, kinds)
    document["images"][0]["width"] = 1  # which puts its box outside, and is the one fault
    write("ann.json", document)
    expected = {ODD: [], NON_FINITE: [], UNPAIRED: ["ann.json#100"]}
    for number, (_, cause) in enumerate(changes):
        expected.get(cause, []).append(f"ann.json#{100 + number}")
    scan().assert_flags(expected)


def test_coco_panoptic_categories():
    notes = [
        {"image_id": n, "segments_info": [{"category_id": 1}, {"category_id": 9 if n == 3 else 2}]}
        for n in range(6)
    ]
    write("panoptic.json", coco(notes[::-1], [{"id": 1}, {"id": 2}]))
    scan().assert_flags({RANGE: ["panoptic.json#3"]})


def test_voc_boxes():
    corners = {1: (1, 1, 33, 25), 2: (9, 9, 9, 14), 3: (20, 9, 10, 14), 4: (30, 9, 60, 14)}
    for number in range(10):
        photo(f"JPEGImages/{number}.jpg")
        box = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
        box = box.format(*corners.get(number, (2, 2, 9, 9)))
        size = "<size><width>32</width><height>24</height></size>"
        thing = f"<object><name>cat</name><bndbox>{box}</bndbox></object>"
        write(f"Annotations/{number}.xml", f"<annotation>{size}{thing}</annotation>")
    scan().assert_flags({ODD: [f"Annotations/{number}.xml" for number in (2, 3, 4)]})
