"""Each format, written by its own library."""

import gzip
import io
import struct
import subprocess
import sys
import tarfile
import zlib
from pathlib import Path

import h5py
import nibabel
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pydicom
import pytest
import soundfile
import tifffile
from PIL import Image
from safetensors.numpy import save_file
from scan.support import (
    NON_FINITE,
    ODD,
    RANGE,
    UNPAIRED,
    UNREADABLE,
    any_size,
    class_map,
    cut,
    encoded,
    npy,
    npz,
    photo,
    pixels,
    scan,
    sound,
    turned,
    write,
)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".gif", ".webp", ".tif"])
def test_an_image_whole_and_cut_short(suffix):
    name = photo(f"a{suffix}", (60, 90))
    for decode in (False, True):
        channels = 1 if suffix == ".gif" else 3
        assert scan(decode=decode).shapes == {name: [((60, 90, channels), "uint8", 1)]}
    scan(cut(name)).assert_flags({UNREADABLE: [name]})


def png(colour, depth, channels):
    def chunk(name, body):
        return (
            struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 8, 3, depth, colour, 0, 0, 0))
    palette = chunk(b"PLTE", bytes(6)) if colour == 3 else b""
    rows = chunk(b"IDAT", zlib.compress(bytes(3 * (1 + depth * channels))))
    return b"\x89PNG\r\n\x1a\n" + header + palette + rows + chunk(b"IEND", b"")


@pytest.mark.parametrize(
    ("colour", "channels", "depths"),
    [
        (0, 1, (1, 2, 4, 8, 16)),
        (2, 3, (8, 16)),
        (3, 1, (1, 2, 4, 8)),
        (4, 2, (8, 16)),
        (6, 4, (8, 16)),
    ],
)
def test_every_kind_of_png_has_its_stored_channels_and_depth(colour, channels, depths):
    for depth in depths:
        write("a.png", png(colour, depth, channels))
        for decode in (False, True):
            assert scan(decode=decode).shapes == {"a.png": [((3, 8, channels), f"uint{depth}", 1)]}


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
@pytest.mark.parametrize("orientation", [1, 3, 5, 8])
def test_the_size_is_the_one_after_the_exif_turn(suffix, orientation):
    name = photo(f"a{suffix}", exif=turned(orientation))
    size = (32, 24) if orientation > 4 else (24, 32)
    for decode in (False, True):
        assert scan(decode=decode).shapes[name][0][0] == (*size, 3)


def test_a_jpeg_with_much_metadata_and_many_scans():
    photo("a.jpg", icc_profile=bytes(150_000), progressive=True, exif=turned())
    assert scan().shapes == {"a.jpg": [((32, 24, 3), "uint8", 1)]}


def test_only_decoding_finds_damage_in_the_middle():
    data = bytearray(encoded(pixels((60, 90)), ".png"))
    data[41:60] = bytes(19)
    write("a.png", bytes(data))
    headers = scan()
    headers.assert_healthy()
    assert "`--decode` reads every file" in headers.prose
    scan(decode=True).assert_flags({UNREADABLE: ["a.png"]})


def test_a_misnamed_image_matters_only_if_a_loader_refuses_it():
    for number in range(8):
        photo(f"{number}.jpg")
    write("2.jpg", encoded(pixels(), ".png"))
    scan().assert_healthy()
    write("3.jpg", encoded(pixels(), ".tif"))
    scanned = scan()
    scanned.assert_flags({UNREADABLE: ["3.jpg"]})
    assert scanned.report.verdict == "fits"


def test_palette_alpha_and_sixteen_bits_among_plain_images():
    for number in range(20):
        photo(f"rgb/{number}.png")
        photo(f"xray/scans/{number}.png", channels=1)
    odd = [
        write("rgb/1.png", encoded(Image.fromarray(pixels()).convert("P"), ".png")),
        photo("rgb/2.png", channels=4),
        write("xray/scans/3.png", encoded(pixels(channels=1).astype(np.uint16), ".png")),
    ]
    scan().assert_flags({ODD: odd})


@pytest.mark.parametrize("planar", ["contig", "separate", None])
def test_a_tiff_with_a_band_missing(planar):
    for number in range(10):
        bands = 5 if number == 6 else 6
        shape = (bands, 16, 16) if planar == "separate" else (16, 16, bands)
        values = np.ones(shape, "u2")
        tifffile.imwrite(f"{number}.tif", values, photometric="minisblack", planarconfig=planar)
    truncated = cut("2.tif", 0.4)
    scan().assert_flags({ODD: ["6.tif"], UNREADABLE: [truncated]})


def test_an_rgb_tiff_in_planes_is_like_any_other():
    for number in range(9):
        tifffile.imwrite(f"{number}.tif", pixels(), photometric="rgb")
    tifffile.imwrite(
        "9.tif", pixels().transpose(2, 0, 1), photometric="rgb", planarconfig="separate"
    )
    assert scan().shapes == {"*.tif": [((24, 32, 3), "uint8", 10)]}


def _hdf5(name, values):
    with h5py.File(name, "w") as file:
        file["x"] = values


def _bfloat16(name, values):
    header = b'{"x": {"dtype": "BF16", "shape": [8, 8], "data_offsets": [0, 128]}}'
    data = (values.view("u4") >> 16).astype("u2").tobytes()
    write(name, len(header).to_bytes(8, "little") + header + data)


@pytest.mark.parametrize(
    ("suffix", "save", "record"),
    [
        (".npy", npy, ""),
        (".npz", lambda name, values: npz(name, x=values), "#x"),
        (".h5", _hdf5, "#x"),
        (".safetensors", lambda name, values: save_file({"x": values}, name), "#x"),
        (".safetensors", _bfloat16, "#x"),
        (".tif", tifffile.imwrite, ""),
        (".nii.gz", lambda name, v: nibabel.save(nibabel.Nifti1Image(v, np.eye(4)), name), ""),
        (".wav", lambda name, values: soundfile.write(name, values.ravel(), 8000, "FLOAT"), ""),
        (".parquet", lambda name, v: pq.write_table(pa.table({"x": [v.ravel()]}), name), "#0"),
    ],
)
def test_decoding_finds_nan_and_infinity(suffix, save, record):
    for number, value in enumerate([0.5, np.nan, -np.inf, 0.5]):
        values = np.full((8, 8), 0.25, "f4")
        values[5, 5] = value
        save(f"{number}{suffix}", values)
    headers = scan()
    headers.assert_healthy()
    assert "NaN and infinity; `--decode`" in headers.prose
    decoded = scan(decode=True)
    decoded.assert_flags({NON_FINITE: [f"1{suffix}{record}", f"2{suffix}{record}"]})
    assert [each.detail for each in decoded.report.findings[0].samples] == ["NaN", "infinity"]


def test_a_compressed_tiff_mask():
    write("masks/0.tif", encoded(class_map(ids=(1, 9)), ".tif", compression="tiff_lzw"))
    scan(classes=3).assert_flags({RANGE: ["masks/0.tif"]})


def test_npz_keys_axes_and_dtypes():
    image, label = np.zeros((16, 16, 3), "u1"), np.zeros((16, 16), "u1")
    for number in range(30):
        npz(f"train/{number}.npz", image=image, mask=label, name="x" * number)
    for number in range(2):
        npz(f"test/{number}.npz", image=image)
    scan(classes=2).assert_healthy()

    npz("train/1.npz", image=image, masks=label)
    npz("train/2.npz", image=image.transpose(2, 0, 1), mask=label)
    npz("train/3.npz", image=image.astype("f4"), mask=label)
    npz("train/4.npz", image=image, mask=label[:12])
    npz("train/5.npz", image=image, mask=label + 2)
    odd = ["train/1.npz", "train/2.npz#image", "train/3.npz#image"]
    expected = {ODD: odd, UNPAIRED: ["train/4.npz#mask"], RANGE: ["train/5.npz#mask"]}
    scan(classes=2).assert_flags(expected)


def test_the_second_of_two_unnamed_arrays_may_be_labels_or_a_picture():
    for number in range(6):
        npz(f"maps/{number}.npz", pixels(), class_map(ids=(1, 5 if number == 2 else 2)))
        npz(f"pairs/noisy/{number}.npz", pixels(), pixels(seed=1))
    scan(classes=3).assert_flags({RANGE: ["maps/2.npz#arr_1"]})


@pytest.mark.parametrize("path", ["case_{n:02d}/{key}", "{key}/{n}", "{key}_{n}"])
def test_many_samples_in_one_hdf5_file(path):
    with h5py.File("all.hdf5", "w") as file:
        file["mean"] = np.zeros(3)
        for n in range(20):
            size = any_size(n)
            file[path.format(n=n, key="image")] = np.zeros((*size, 1 if n == 3 else 3), "u1")
            file[path.format(n=n, key="label")] = class_map(size, (8 if n == 5 else 1,))
    odd, beyond = path.format(n=3, key="image"), path.format(n=5, key="label")
    scan(classes=2).assert_flags({ODD: [f"all.hdf5#{odd}"], RANGE: [f"all.hdf5#{beyond}"]})
    scan(cut("all.hdf5")).assert_flags({UNREADABLE: ["all.hdf5"]})


def test_safetensors():
    for number in range(12):
        tensors = {"latent": np.zeros((4, 8, 8), "f2"), "label": np.array([number % 3])}
        tensors["latent"] = tensors["latent"][: 3 if number == 2 else 4]
        tensors["label"] += 7 * (number == 4)
        save_file(tensors, f"{number}.safetensors")
    layers = {f"layers.{n}.weight": np.zeros((8, 8 if n else 2), "f4") for n in range(12)}
    save_file(layers, "model.safetensors")
    expected = {ODD: ["2.safetensors#latent"], RANGE: ["4.safetensors#label"]}
    expected[UNREADABLE] = [cut("7.safetensors")]
    scan(classes=3).assert_flags(expected)


def shard(name, samples, mode="w"):
    with tarfile.open(name, mode) as archive:
        for key, members in samples.items():
            for suffix, data in members.items():
                info = tarfile.TarInfo(f"{key}.{suffix}")
                info.size = len(data)
                archive.addfile(info, io.BytesIO(data))
    return name


@pytest.mark.parametrize(("name", "mode"), [("a.tar", "w"), ("a.tar.gz", "w:gz")])
def test_webdataset(name, mode):
    def members(number):
        target = encoded(class_map(any_size(number)), ".png")
        return {"jpg": encoded(pixels(any_size(number)), ".jpg"), "seg.png": target, "cls": b"1"}

    samples = {f"s{number}": members(number) for number in range(20)}
    scan(shard(name, samples, mode), classes=3).assert_healthy()

    samples["s1"]["jpg"] = encoded(pixels(any_size(1), 1), ".jpg")
    samples["s2"]["jpg"] = samples["s2"]["jpg"][:700]
    samples["s3"]["cls"] = b"3\n"
    samples["s4"]["seg.png"] = members(5)["seg.png"]
    del samples["s6"]["cls"]
    expected = {ODD: ["s1.jpg"], UNREADABLE: ["s2.jpg"], RANGE: ["s3.cls"]}
    expected[UNPAIRED] = ["s4.seg.png", "s6.jpg"]
    expected = {cause: [f"{name}#{m}" for m in names] for cause, names in expected.items()}
    scan(shard(name, samples, mode), classes=3).assert_flags(expected)
    assert "truncated" in scan(cut(name)).prose


def test_webdataset_metadata_and_a_duplicate_member():
    samples = {"__meta__/info": {"json": b"{}"}}
    samples |= {f"s{n}": {"jpg": encoded(pixels(), ".jpg"), "cls": b"1"} for n in range(9)}
    scan(shard("a.tar", samples)).assert_healthy()
    samples["s4"]["CLS"] = b"2"
    scan(shard("a.tar", samples)).assert_flags({ODD: ["a.tar#s4.CLS"]})


def test_a_parquet_table_of_plain_numbers():
    pq.write_table(pa.table({"a": [0.5] * 30 + [np.nan], "b": range(31)}), "a.parquet")
    assert scan().report.coverage.samples == 31
    scan(decode=True).assert_flags({NON_FINITE: ["a.parquet#30"]})


def test_parquet():
    rows = [
        {
            "image": {"bytes": encoded(pixels(any_size(n)), ".jpg"), "path": None},
            "embedding": [0.5] * 8,
            "input_ids": [1] * (4 + n),
            "attention_mask": [1] * (4 + n),
            "boxes": [[0.0] * 4] * (n % 9 // 7 + (n > 0)),
            "label": n % 3,
            "note": None if n % 7 else "text",
        }
        for n in range(20)
    ]
    declared = {"huggingface": '{"info": {"features": {"label": {"names": ["a", "b", "c"]}}}}'}
    pq.write_table(pa.Table.from_pylist(rows, metadata=declared), "a.parquet", row_group_size=7)
    scan().assert_healthy()
    scan(decode=True).assert_healthy()

    rows[1]["image"]["bytes"] = encoded(pixels(channels=1), ".jpg")
    rows[3]["image"]["bytes"] = b"<html>Not Found</html>"
    rows[8]["embedding"].pop()
    rows[10]["attention_mask"].pop()
    rows[15]["label"] = 3
    rows[17]["label"] = None
    pq.write_table(pa.Table.from_pylist(rows, metadata=declared), "a.parquet", row_group_size=7)
    expected = {ODD: [1, 8, 17], UNREADABLE: [3], UNPAIRED: [10], RANGE: [15]}
    scan().assert_flags({c: [f"a.parquet#{n}" for n in numbers] for c, numbers in expected.items()})
    scan(cut("a.parquet")).assert_flags({UNREADABLE: ["a.parquet"]})


@pytest.mark.framework
def test_tfrecord_compressed_unnamed_and_damaged_without_tensorflow():
    import tensorflow as tf

    with tf.io.TFRecordWriter("train-00000-of-00001") as writer:
        for number in range(12):
            example = tf.train.Example()
            feature = example.features.feature
            feature["image_raw"].bytes_list.value.append(
                pixels((8, 7 if number == 2 else 8)).tobytes()
            )
            feature["filename"].bytes_list.value.append(b"a" * (9 + (number == 3)))
            feature["image/object/class/label"].int64_list.value.extend([1] * (1 + (number == 4)))
            writer.write(example.SerializeToString())
    data = Path("train-00000-of-00001").read_bytes()
    write("packed/a.tfrecord.gz", gzip.compress(data))
    write("packed/b.tfrecord.gz", b"")
    write("api/train.record-00000-of-00002", data)
    write("api/train.record-00001-of-00002", b"")
    write("damaged/a.tfrecords", data[:40] + b"?" + data[41:-9])
    expected = {
        ODD: ["train-00000-of-00001#2", "packed/a.tfrecord.gz#2", "damaged/a.tfrecords#2"],
        UNREADABLE: ["damaged/a.tfrecords#0", "damaged/a.tfrecords#11"],
    }
    expected[ODD].append("api/train.record-00000-of-00002#2")
    scan(classes=2).assert_flags(expected)

    write("../blocked/tensorflow.py", "raise ImportError")
    program = "import sys, dryfit; sys.path.insert(0, '../blocked')\n"
    program += "print(dryfit.scan('packed').coverage.samples)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "12\n"


@pytest.mark.parametrize("suffix", [".wav", ".flac"])
def test_audio(suffix):
    def clip(number, channels=1, rate=16000):
        values = np.random.default_rng(0).uniform(-1, 1, (9000 + 50 * number, channels))
        soundfile.write(f"{number}{suffix}", values, rate)
        return f"{number}{suffix}"

    names = [clip(number) for number in range(15)]
    scan(decode=True).assert_healthy()
    odd = [clip(1, channels=2), clip(2, rate=44100)]
    expected = {ODD: odd, UNREADABLE: [cut(names[3]), write(names[4], "no sound")]}
    scan().assert_flags(expected)


def dicom(name, size, packed=False):
    dataset = pydicom.Dataset()
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID = pydicom.uid.CTImageStorage, "1.2.3"
    dataset.set_pixel_data(pixels(size, 1).astype("i2"), "MONOCHROME2", 16)
    if packed:
        dataset.compress(pydicom.uid.RLELossless)
    dataset.save_as(write(name, b""), enforce_file_format=True)
    return name


@pytest.mark.parametrize(
    ("name", "packed"), [("{}.dcm", False), ("IM{}", True), ("1.2.840.{}", False)]
)
def test_dicom_series(name, packed):
    for patient, size in enumerate([(32, 32), (48, 48), (32, 32)]):
        for number in range(8):
            dicom(f"patient{patient}/{name.format(number)}", size, packed)
    scan(decode=True).assert_healthy()
    odd = dicom(f"patient1/{name.format(2)}", (32, 32), packed)
    expected = {ODD: [odd], UNREADABLE: [cut(f"patient0/{name.format(5)}")]}
    scan().assert_flags(expected)


def test_a_missing_library_gives_the_install_command_and_no_clean_bill(monkeypatch):
    write("a.wav", sound())
    monkeypatch.setitem(sys.modules, "soundfile", None)
    scanned = scan()
    assert (scanned.report.verdict, scanned.report.coverage.samples) == ("partial", 0)
    assert (
        "1 file (a.wav): soundfile is not installed; run `pip install 'dryfit[audio]'`"
        in scanned.prose
    )
