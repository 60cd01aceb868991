"""One bad file never stops a scan. These run the real workers."""

import ctypes
import gzip
import io
import os
import pickle
import signal
import struct
import subprocess
import tarfile
import zipfile
import zlib
from contextlib import closing
from pathlib import Path

import h5py
import numpy as np
import pytest
from scan.support import (
    COMMAND,
    UNREADABLE,
    class_map,
    encoded,
    npy,
    npz,
    photo,
    scan,
    write,
)

import dryfit
from dryfit.formats import limits
from dryfit.formats.readers import FORMATS
from dryfit.report.progress import ProgressBar
from dryfit.scanning import pool
from dryfit.scanning.scan import ScanOptions, scan_with

PR_CAPBSET_DROP, CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH = 24, 1, 2


def details(report):
    return {s.files[0]: s.detail for finding in report.findings for s in finding.samples}


def test_things_that_are_no_files():
    for number in range(3):
        photo(f"data/{number}.jpg")
    os.mkfifo("data/pipe.jpg")
    os.mkfifo("data/data.yaml")
    os.symlink("loop.jpg", "data/loop.jpg")
    os.symlink("gone.jpg", "data/dangling.jpg")
    os.symlink("..", "data/up")
    os.symlink(".", "data/self")
    os.mkdir("data/folder.jpg")
    report = dryfit.scan("data")
    assert details(report) == {
        "data/pipe.jpg": "not a file but a FIFO",
        "data/loop.jpg": "a loop of symbolic links",
        "data/dangling.jpg": "a link to nothing",
    }
    assert report.coverage.samples == 6


def test_linked_folders_are_followed_and_a_ring_of_them_ends():
    photo("../store/a/1.jpg")
    photo("../store/b/2.jpg")
    os.symlink("../b", "../store/a/to_b")
    os.symlink("../a", "../store/b/to_a")
    os.symlink("../store/a", "linked")
    assert scan().report.coverage.samples == 2


def without_privileges():
    """No permission stops root, until it gives up the two capabilities that pass them by."""
    for capability in (CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH) if os.geteuid() == 0 else ():
        ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, capability, 0, 0, 0)


def test_files_and_folders_that_may_not_be_read():
    photo("open.jpg")
    os.chmod(photo("locked.jpg"), 0)
    os.chmod(Path(photo("private/1.jpg")).parent, 0)
    said = subprocess.run(
        [*COMMAND, "."], capture_output=True, text=True, preexec_fn=without_privileges
    ).stdout
    os.chmod("private", 0o700)
    assert "locked.jpg  cannot be read: permission denied" in said
    assert "not covered: the folder private/: permission denied" in said


BINARY = [s for s, f in FORMATS.items() if f.module not in ("yolo", "table", "unnamed", "voc")]
BINARY = [s for s in BINARY if not FORMATS[s].module.startswith("json")]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "empty"),
        (b"<!DOCTYPE html><html>404</html>", "a web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (bytes(range(7, 250)) * 9, ""),
    ],
    ids=["empty", "web page", "pointer", "noise"],
)
def test_every_format_names_a_file_that_is_something_else(content, said):
    names = [write(f"{number}/a{suffix}", content) for number, suffix in enumerate(BINARY)]
    scanned = scan()
    names = [name for name in names if content or "rec" not in name]  # a shard of no records
    scanned.assert_flags({UNREADABLE: names})
    assert all(said in detail for detail in details(scanned.report).values())


class Harmful:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_nothing_is_unpickled_imported_or_run():
    for number in range(9):
        npy(f"{number}.npy", np.zeros(3))
    npy("4.npy", np.array([Harmful()]))
    write("9.npy", pickle.dumps(Harmful()))
    npz("labels.npz", labels=np.array([Harmful()]))
    write("numpy.py", "import os; os.mkdir('ran')")
    write("labels/1.txt", "0 0.5 0.5 0.1 0.1")
    write("data.yaml", "train: !!python/object/apply:os.mkdir [ran]\nnc: 2")
    report = dryfit.scan(".", decode=True, classes=2)
    assert not os.path.exists("ran")
    assert details(report) == {"4.npy": "an array of pickled objects"}
    assert report.verdict == "partial"
    assert "3 files" in report.coverage.not_covered[0]


def test_xml_entities_are_not_expanded():
    laughs = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    write("1.xml", f'<!DOCTYPE a [<!ENTITY e0 "ha">{laughs}]><annotation>&e12;</annotation>')
    secret = Path(write("secret.log", "private")).resolve().as_uri()
    body = "<annotation><object><name>&x;</name></object></annotation>"
    write("2.xml", f'<!DOCTYPE a [<!ENTITY x SYSTEM "{secret}">]>{body}')
    scanned = scan()
    scanned.assert_flags({UNREADABLE: ["1.xml", "2.xml"]})
    assert "declares XML entities" in scanned.prose
    assert "private" not in scanned.prose


@pytest.mark.parametrize("name", ["images/1.png", "masks/1.png"])
def test_a_pixel_bomb(name):
    data = bytearray(encoded(class_map(), ".png"))
    data[16:24] = struct.pack(">II", 60_000, 60_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    write(name, bytes(data))
    for decode in (False, True):
        assert details(scan(decode=decode).report) == {name: "more than 178,956,970 pixels"}


def test_compression_bombs_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "INFLATED_BYTES", limits.MIB)
    zeros = np.zeros(4 * limits.MIB, "u1")
    npz("a.npz", labels=zeros)
    with h5py.File("b.h5", "w") as file:
        file.create_dataset("labels", (10**6, 10**6), "u1", chunks=(64, 64))
    with tarfile.open("c.tar.gz", "w:gz") as archive:
        info = tarfile.TarInfo("1.jpg")
        info.size = zeros.size
        archive.addfile(info, io.BytesIO(zeros.tobytes()))
    assert scan("a.npz").shapes == {"a.npz#labels": [((zeros.size,), "uint8", 1)]}
    scanned = scan(classes=2, decode=True)
    assert (scanned.report.verdict, scanned.flagged) == ("partial", {})
    assert "3 files (a.npz, b.h5, c.tar.gz): it inflates to more than 1 MiB" in scanned.prose


def test_headers_that_promise_too_much():
    with zipfile.ZipFile("a.npz", "w") as archive:
        archive.writestr("x.npy", b"\x93NUMPY\2\0" + struct.pack("<I", 2**32 - 1))
    write("b.safetensors", struct.pack("<Q", 2**62) + b"{}")
    write("c.nii.gz", gzip.compress(bytes(10**6)))
    write("d.json", "[" * 200_000)
    scanned = scan()
    scanned.assert_flags({UNREADABLE: ["a.npz", "b.safetensors", "c.nii.gz"]})
    assert "d.json" in scanned.report.coverage.not_covered[0]


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (f"os.kill(os.getpid(), {signal.SIGSEGV})", "its reader ended with SIGSEGV"),
        ("signal.setitimer(signal.ITIMER_PROF, 0.01); all(iter(lambda: 1, 0))", "took more than"),
        ("bytearray(5 << 30)", "more than 4,096 MiB of memory"),
    ],
    ids=["crash", "endless loop", "memory"],
)
def test_a_reader_that_goes_wrong_costs_only_its_file(fault, said, monkeypatch):
    sabotage = f"""
import os, signal
from dryfit.formats.readers import jpeg
quick = jpeg.quick
def faulty(source):
    if b"poison" in source.head:
        {fault}
    return quick(source)
jpeg.quick = faulty
w.serve()"""
    monkeypatch.setattr(pool, "_PROGRAM", pool._PROGRAM.replace("; w.serve()", sabotage))
    for number in range(40):
        photo(f"{number}.jpg", channels=1 if number == 8 else 3, comment=b"poison" * (number == 7))
    with closing(pool.LocalPool()) as workers:
        report = scan_with(workers, ["."], ScanOptions(), ProgressBar(io.StringIO()))[0].report
    assert (report.verdict, report.coverage.samples) == ("partial", 39)
    assert list(details(report)) == ["8.jpg"]
    assert not report.findings[0].samples_complete
    assert report.coverage.not_covered[0].startswith("1 file (7.jpg): ")
    assert said in report.coverage.not_covered[0]
