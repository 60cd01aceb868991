"""The parsers written here, on mangled files, and against the libraries that they stand in for."""

import csv
import io
import json
import random
import tarfile

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from safetensors.numpy import save
from scan.support import (
    encoded,
    photo,
    pixels,
    scan,
    turned,
    write,
)

from dryfit.evidence.survey import RAGGED, Container
from dryfit.formats.byte_sources import Blob
from dryfit.formats.readers import FORMATS, guarded, reader, splitting, tfrecord
from dryfit.formats.request import Request

QUICK = settings(
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


def framed(body):
    length = len(body).to_bytes(8, "little")
    return b"".join(p + tfrecord._checksum(p).to_bytes(4, "little") for p in (length, body))


def archived():
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        info = tarfile.TarInfo("1.cls")
        info.size = 1
        archive.addfile(info, io.BytesIO(b"3"))
    return stream.getvalue()[:1536]


def saved(save_to):
    stream = io.BytesIO()
    save_to(stream, np.arange(6))
    return stream.getvalue()


COCO = {
    "images": [{"id": 1, "file_name": "a.jpg", "height": 2, "width": 3}],
    "annotations": [{"id": 1, "image_id": 1, "category_id": 2}],
    "categories": [{"id": 2}],
}
EXAMPLE = b"\n\x10\n\x0e\n\x05label\x12\x05\x1a\x03\n\x01\x07"
SEEDS = {
    ".jpg": encoded(pixels((8, 8)), ".jpg", exif=turned()),
    ".png": encoded(pixels((4, 4)), ".png", exif=turned()),
    ".npy": saved(np.save),
    ".npz": saved(np.savez_compressed),
    ".safetensors": save({"label": np.arange(3)}),
    ".tfrecord": framed(EXAMPLE) * 3,
    ".tar": archived(),
    ".xml": b"<annotation><size><width>3</width><height>2</height></size><object/></annotation>",
    ".txt": b"0 0.5 0.5 0.1 0.1\n2 0.1 0.2 0.3 0.4\n",
    ".csv": b'title\n\npath;label;width\n"a b.jpg";1;3\nc.jpg;2;4\n',
    ".jsonl": b'{"image": "a.jpg", "label": 1, "ids": [[1], [2]]}\n{"label": [1, 2]}\n',
    ".json": json.dumps(COCO).encode(),
}


def mangled(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 4)):
        at = chance.randrange(len(data) + 1)
        piece = chance.choice(
            [chance.randbytes(1), b"\xff\xff\xff\xff", b"\0\0", b'"', b"\n", b"-"]
        )
        data[at : at + chance.choice([0, len(piece), len(piece), 9, len(data)])] = piece
    return bytes(data)


def assert_no_slip(reading):
    for item in reading.items if isinstance(reading, Container) else [reading]:
        assert "dryfit failed" not in item.gap
        assert all(size >= RAGGED for a in item.arrays if a.kind != "stated" for size in a.shape)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", SEEDS)
def test_mangled_files_give_evidence_and_never_a_bug(suffix):
    chance = random.Random(suffix)
    for number in range(400):
        request = Request(role="label" * (number % 2))
        source = Blob(mangled(SEEDS[suffix], chance))
        assert_no_slip(guarded.read(*FORMATS[suffix], source, request))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_an_image_that_pillow_loads_is_never_called_unreadable_or_given_another_size(suffix):
    chance, loaded = random.Random(1), 0
    for _ in range(600):
        data = mangled(SEEDS[suffix], chance)
        try:
            image = Image.open(io.BytesIO(data))
            image.load()
        except Exception:
            continue
        loaded += 1
        (array,) = reader("image")(Blob(data), Request()).arrays
        assert sorted(array.shape[:2]) == sorted(image.size)
    assert loaded > 10


@QUICK
@given(
    st.sampled_from([".jpg", ".png"]),
    st.tuples(st.integers(1, 300), st.integers(1, 40)),
    st.sampled_from(["L", "RGB"]),
    st.integers(1, 8),
    st.integers(0, 9000),
)
def test_the_quick_headers_agree_with_pillow(suffix, size, mode, orientation, padding):
    data = encoded(
        Image.new(mode, size), suffix, exif=turned(orientation), icc_profile=b"?" * padding
    )
    upright = np.atleast_3d(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    assert reader("image")(Blob(data), Request()).arrays[0].shape == upright.shape


OTHER_KEYS = (
    "id image_id category_id file_name label height width text messages role content bbox "
    "keypoints segmentation segments_info size counts"
)
KEYS = st.sampled_from([*COCO, *OTHER_KEYS.split()])
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["", "a.jpg", "3", "user", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)


@QUICK
@given(VALUES, KEYS, st.sampled_from(list(COCO)))
def test_json_of_any_structure_is_scanned_to_the_end(value, key, section):
    photo("a.jpg")
    write("coco.json", COCO | {section: [*COCO[section], COCO[section][0] | {key: value}, value]})
    write("list.json", [{key: value}, value])
    write("rows.jsonl", f"{json.dumps({key: value})}\n{json.dumps(value)}")
    scanned = scan(classes=2)
    assert scanned.report.verdict in ("fits", "faulty"), scanned.text
    assert "failed" not in scanned.prose


@QUICK
@given(
    st.lists(
        st.text("abé ,;'\"-_1", min_size=1, max_size=8).map(str.strip), min_size=3, max_size=8
    ),
    st.sampled_from(",;\t"),
)
def test_any_names_survive_a_table(stems, separator):
    names = [f"x{stem}.jpg" for stem in stems]
    stream = io.StringIO()
    csv.writer(stream, delimiter=separator).writerows([["path", "label"], *([n, 1] for n in names)])
    table = reader("table")(Blob(stream.getvalue().encode()), Request())
    assert [column.paths for column in table.columns] == [names]


@QUICK
@given(st.lists(st.lists(st.text('a ,"\n', max_size=6), min_size=2, max_size=2), max_size=6))
def test_what_csv_writes_is_split_as_csv_reads_it(rows):
    rows = [["x", *row] for row in rows]
    stream = io.StringIO()
    csv.writer(stream, lineterminator="\n").writerows(rows)
    found = splitting.rows_of(io.StringIO(stream.getvalue()), splitting.Dialect(","))
    assert list(found) == [([cell.strip() for cell in row], False) for row in rows]
