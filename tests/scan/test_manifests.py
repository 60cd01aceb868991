"""Manifests, also as spreadsheets and other systems save them."""

import json
import os
import unicodedata

import pytest
from scan.support import (
    ODD,
    RANGE,
    UNPAIRED,
    UNREADABLE,
    any_size,
    cut,
    mask,
    photo,
    scan,
    sound,
    write,
)

from dryfit.formats.readers import json_file

NAMES = [f"images/feuille é {number}.jpg" for number in range(12)]
ROWS = [["path", "label"], *([name, 9 if n == 7 else n % 3] for n, name in enumerate(NAMES))]


def table(separator=",", end="\n", rows=ROWS):
    return "".join(separator.join(map(str, row)) + end for row in rows)


@pytest.mark.parametrize(
    "content",
    [
        table(),
        table(";"),
        table("\t"),
        table("|"),
        table(", "),
        table(end="\r\n"),
        table(end="\r"),
        table(end="\n\n"),
        table(end=",,\n"),
        table(end="\n,\n"),
        "\ufeff" + table(),
        table() + "Total,18\n",
        "Exported from leaves.csv,\n" + table(),
        "sep=;\n" + table(";"),
        "Leaves, spring survey\n\n" + table(),
        "Leaves;\nexported on Monday;\n" + table(";"),
        table().replace("/", "\\"),
        table().replace("images/", "C:\\Users\\me\\images\\"),
        table().replace("images/", "./images/"),
        table().replace("images/", ""),
        table().replace("images/", "").replace(".jpg", "").replace("path", "image_id"),
        table().replace("path,label", " File Name , LABEL "),
        table().replace("path,label", "Datei,Klasse"),
        table(rows=ROWS[1:]),
        table(rows=[[f'"{cell}"' for cell in row] for row in ROWS]),
        table(rows=[ROWS[0], *([name, f"{label}.0"] for name, label in ROWS[1:])]),
        table(rows=[["", *ROWS[0]], *([n, *row] for n, row in enumerate(ROWS[1:]))]),
        table(rows=[ROWS[0], *([name, f"{label}E+00"] for name, label in ROWS[1:])]),
        table(rows=[ROWS[0], ["", "-"], *ROWS[1:]]),
        table(rows=[ROWS[0], ["(file)", "[class id]"], *ROWS[1:]]),
        table().encode("cp1252"),
        table("\t").encode("utf-16"),
    ],
    ids=lambda content: ascii(content[:32]),
)
def test_a_table_gives_the_same_result_however_it_was_saved(content):
    for name in NAMES[:4] + NAMES[5:]:
        photo(name)
    write("train.csv", content)
    scan(classes=3).assert_flags({UNPAIRED: ["train.csv#4"], RANGE: ["train.csv#7"]})


@pytest.mark.parametrize("respell", [str.upper, lambda name: unicodedata.normalize("NFD", name)])
def test_a_name_in_other_case_or_accents_is_explained(respell):
    for name in NAMES:
        photo(name)
    write("train.csv", table().replace(NAMES[2][7:], respell(NAMES[2][7:])))
    scanned = scan()
    scanned.assert_flags({UNPAIRED: ["train.csv#2"]})
    assert "in case or accents" in scanned.prose
    assert scanned.report.verdict == "fits"


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff7 0.5 0.5 0.2 0.2\r\n\r\n",
        "7\t0.5\t0.5\t0.2\t0.2",
        "7.0 0,5 0,5 0,2 0,2 \n",
        "7.000000e+00 5.0e-01 5.0e-01 2.0e-01 2.0e-01\n",
        "7;0.5;0.5;0.2;0.2\n",
        "7,0.5,0.5,0.2,0.2\n",
        "7 0.5 0.5 0.2 0.2\n".encode("utf-16"),
    ],
)
def test_a_label_file_gives_the_same_result_however_it_was_saved(content):
    for number in range(4):
        photo(f"images/{number}.jpg")
        write(f"labels/{number}.TXT", content if number == 2 else "1 0.5 0.5 0.2 0.2\n")
    scan(classes=3).assert_flags({RANGE: ["labels/2.TXT"]})


def test_a_spreadsheet_under_the_name_of_a_table_is_called_one():
    write("train.csv", b"PK\3\4" + bytes(200))
    assert "a spreadsheet; export it as CSV" in scan().prose


@pytest.mark.parametrize("later", ["a cat", '"a cat, asleep"'])
@pytest.mark.parametrize("separator", [",", "\t"])
def test_a_stray_quote_hides_no_rows(later, separator):
    for name in NAMES[:9] + NAMES[10:]:
        photo(name)
    captions = ["caption", *(['"two\nlines"'] * 3), '"a cat', *([later] * 8)]
    write(
        "train.csv", table(separator, rows=[[*r, c] for r, c in zip(ROWS, captions, strict=True)])
    )
    expected = {UNREADABLE: ["train.csv#3"], RANGE: ["train.csv#7"], UNPAIRED: ["train.csv#9"]}
    scan(classes=3).assert_flags(expected)


def test_a_list_in_blocks_of_a_path_a_count_and_boxes():
    for name in NAMES[:3] + NAMES[4:]:
        photo(name)
    write("boxes.txt", "".join(f"{name}\n2\n1 1 4 4 0\n5 5 4 4 0\n" for name in NAMES))
    scan().assert_flags({UNPAIRED: ["boxes.txt#3"]})


def test_a_plain_list_with_labels():
    for name in NAMES[1:]:
        photo(name)
    write("train.txt", table(" ", rows=ROWS[1:]))
    scan(classes=3).assert_flags({UNPAIRED: ["train.txt#0"], RANGE: ["train.txt#7"]})


def test_a_manifest_alone_brings_in_its_files():
    for number, name in enumerate(NAMES[1:]):
        photo(f"set/{name}", channels=1 if number == 2 else 3)
    write("set/train.csv", table())
    scan("set/train.csv").assert_flags({UNPAIRED: ["set/train.csv#0"], ODD: [f"set/{NAMES[3]}"]})


def test_a_manifest_of_files_that_are_elsewhere_is_not_covered():
    write("train.csv", table())
    scanned = scan()
    scanned.assert_healthy()
    assert "none of 12 are under the scanned paths" in scanned.prose


def test_a_namesake_in_another_folder_does_not_hide_a_missing_file():
    for split, count in (("train", 20), ("val", 8)):
        for number in range(count):
            photo(f"{split}/{number}.jpg")
        write(f"{split}.csv", table(rows=[ROWS[0], *([f"{n}.jpg", 0] for n in range(count))]))
    os.remove("val/3.jpg")
    scan().assert_flags({UNPAIRED: ["val.csv#3"]})


def test_bare_names_are_found_in_class_folders():
    rows = [[f"{n}.wav", n % 4] for n in range(16)]
    for name, label in rows[1:]:
        write(f"audio/fold{label}/{name}", sound(500 + 9 * label))
    write("meta/clips.csv", table(rows=[["slice_file_name", "classID"], *rows]))
    scan(classes=4).assert_flags({UNPAIRED: ["meta/clips.csv#0"]})


def test_a_manifest_pairs_images_with_masks():
    rows = [["image", "mask"], *([f"images/{n}.jpg", f"masks/{n}.png"] for n in range(10))]
    for number, (image, target) in enumerate(rows[1:]):
        photo(image, any_size(number))
        mask(target, any_size(number + (number == 6)))
    os.remove("masks/2.png")
    write("pairs.csv", table(rows=rows))
    scan().assert_flags({UNPAIRED: ["masks/6.png", "pairs.csv#2"]})


def test_tables_that_hold_no_classes():
    write("prices.csv", table(rows=[["id", "target"], *([n, n * 12.5] for n in range(20))]))
    write("test.csv", table(rows=[["text", "label"], *(['"a, b"', -1] for _ in range(9))]))
    write("log.csv", table(rows=[["epoch", "loss"], [1, 0.3], [2, 0.2]]))
    photo("1.jpg")
    scan(classes=2).assert_healthy()


def test_a_few_unlabelled_rows_and_a_row_with_a_stray_comma():
    rows = [["text", "label"], *(["fine", -1 if n == 3 else n % 2] for n in range(12))]
    rows[6][0] = "well, fine"
    write("train.csv", table(rows=rows))
    scanned = scan(classes=2)
    scanned.assert_flags({RANGE: ["train.csv#3"], ODD: ["train.csv#5"]})
    assert scanned.report.verdict == "fits"


def test_ids_from_one_are_explained():
    write("train.csv", table(rows=[["text", "label"], *(["a", 1 + n % 3] for n in range(9))]))
    assert "subtract 1" in scan(classes=3).prose


def test_hugging_face_metadata():
    lines = []
    for number in range(10):
        photo(f"train/{number}.png", any_size(number))
        boxes = {"bbox": [[0, 0, 4, 4]] * (number // 8 + 1), "category": [1] * (number // 8 + 1)}
        lines.append({"file_name": f"{number}.png", "text": "see a.jpg", "objects": boxes})
    write("train/metadata.jsonl", "\n".join(map(json.dumps, lines)))
    scan(classes=2).assert_healthy()

    lines[2]["objects"]["category"] = [5]
    os.remove("train/4.png")
    text = "\ufeff" + "\r\n\r\n".join(map(json.dumps, lines)) + '\r\n{"file_name": "1'
    write("train/metadata.jsonl", text)
    row = "train/metadata.jsonl#{}".format
    scan(classes=2).assert_flags({RANGE: [row(2)], UNPAIRED: [row(4)], UNREADABLE: [row(10)]})


@pytest.mark.parametrize("name", ["train.jsonl", "train.json"])
def test_tokens_and_their_tags(name):
    rows = [{"id": n, "tokens": ["a"] * (3 + n), "ner_tags": [0] * (3 + n)} for n in range(15)]
    rows[4]["ner_tags"].pop()
    rows[9]["ner_tags"][0] = 11
    write(name, rows if name.endswith(".json") else "\n".join(map(json.dumps, rows)))
    scan(classes=9).assert_flags({UNPAIRED: [f"{name}#4"], RANGE: [f"{name}#9"]})


def test_translations_need_not_be_as_long_as_their_sources():
    lengths = [(16, 16)] * 50 + [(16 - n, 15 - n * 3 % 11) for n in range(1, 11)]
    rows = ({"input_ids": [5] * a, "labels": [5] * b} for a, b in lengths)
    write("train.jsonl", "\n".join(map(json.dumps, rows)))
    scan().assert_healthy()


def coco(count, folder):
    images = [
        {"id": n, "file_name": f"{n}.jpg", "height": any_size(n)[0], "width": any_size(n)[1]}
        for n in range(count)
    ]
    for number in range(count):
        photo(f"{folder}/{number}.jpg", any_size(number))
    notes = [{"id": 100 + n, "image_id": n, "category_id": 1 + n % 2 * 6} for n in range(1, count)]
    return {"images": images, "annotations": notes, "categories": [{"id": 1}, {"id": 7}]}


@pytest.mark.parametrize("streamed_from", [0, 1 << 20])
def test_coco_whole_or_streamed(streamed_from, monkeypatch):
    monkeypatch.setattr(json_file, "_STREAMED_FROM", streamed_from)
    train, val = coco(20, "train2017"), coco(8, "val2017")
    write("annotations/instances_train2017.json", train)
    name = write("annotations/instances_val2017.json", val)
    captions = [{"id": 1, "image_id": 1, "caption": "a cat"}]
    write("annotations/captions_val2017.json", {"images": val["images"], "annotations": captions})
    scan().assert_healthy()

    os.remove("annotations/captions_val2017.json")
    val["annotations"][0]["category_id"] = 3
    val["annotations"][1]["image_id"] = 99
    os.remove("val2017/0.jpg")
    os.remove("val2017/5.jpg")
    write(name, "\ufeff" + json.dumps(val))
    expected = {RANGE: [f"{name}#101"], UNPAIRED: [name, f"{name}#102", f"{name}#105"]}
    expected |= {UNREADABLE: [cut("annotations/instances_train2017.json")]}
    scan().assert_flags(expected)


def test_coco_beside_its_images():
    for split in ("train", "valid"):
        write(f"{split}/_annotations.coco.json", coco(6, split))
    scanned = scan(classes=8)
    scanned.assert_healthy()
    assert "COCO: valid/_annotations.coco.json names valid/*.jpg" in scanned.prose


def test_a_list_of_ids_and_transcripts():
    for number in range(1, 12):
        write(f"wavs/LJ-{number:04d}.wav", sound(500 + 17 * number))
    write("metadata.csv", "".join(f'LJ-{n:04d}|In, the "only, sense|In, the\n' for n in range(12)))
    scan().assert_flags({UNPAIRED: ["metadata.csv#0"]})


def test_lists_that_are_about_something_else():
    for number in range(10):
        photo(f"images/{number}.jpg")
    write("identity.txt", "".join(f"{n}.jpg {31 * n}\n" for n in range(10)))
    write(
        "boxes.csv",
        "file,x,y,y2,width,height\n" + "".join(f"{n}.jpg,5,5,7,9,9\n" for n in range(10)),
    )
    write("removed.txt", "images/1.jpg\nimages/77.jpg\n")
    write("notes.txt", "Taken in May, by day\nSome are dark, or blurred\nRed, green, and blue\n")
    write("settings.json", "{ // no data\n}")
    scan(classes=2).assert_healthy()


def test_labels_by_file_name():
    for number in range(1, 10):
        photo(f"images/{number}.jpg")
    write("labels.json", {f"{n}.jpg": 5 if n == 2 else 1 for n in range(10)})
    scan(classes=3).assert_flags({UNPAIRED: ["labels.json#0"], RANGE: ["labels.json#2"]})


def test_a_coco_box_of_three_numbers():
    document = coco(12, "images")
    for annotation in document["annotations"]:
        annotation["bbox"] = [1, 2, 3, 4][: 3 if annotation["id"] == 104 else 4]
    scan(write("coco.json", document), "images").assert_flags({ODD: ["coco.json#104"]})
