"""Build small data folders, and scan them without the cost of starting workers."""

import io
import json
import sys
import wave
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from dryfit.findings import Report
from dryfit.report.overview import Overview
from dryfit.report.progress import ProgressBar
from dryfit.report.scan import show_scan
from dryfit.scanning.reading import read_chunk
from dryfit.scanning.scan import ScanOptions, scan_with

ODD, UNPAIRED, RANGE = "odd-sample", "unpaired-data", "label-range"
UNREADABLE, LOSSY = "unreadable-sample", "lossy-mask"
EMPTY, RAGGED, NON_FINITE = "empty-sample", "ragged-batch", "non-finite-sample"
COMMAND = [sys.executable, "-m", "dryfit", "scan"]


class InThisProcess:
    width = 1

    def submit(self, chunk):
        future = Future()
        future.set_result(read_chunk(chunk))
        return future

    def is_alive(self):
        return True


@dataclass
class Scanned:
    report: Report
    overview: Overview

    @property
    def flagged(self):
        """For each cause, the offenders as `path` or `path#record`."""
        found = {}
        for finding in self.report.findings:
            for each in finding.samples:
                record = "" if each.record is None else f"#{each.record}"
                found.setdefault(finding.cause, []).append(each.files[0] + record)
        return {cause: sorted(names) for cause, names in found.items()}

    @property
    def text(self):
        stream = io.StringIO()
        show_scan(self.report, self.overview, stream)
        return stream.getvalue()

    @property
    def prose(self):
        return " ".join(self.text.split())

    @property
    def shapes(self):
        return {d.name: [(s.shape, s.dtype, s.count) for s in d.shapes] for d in self.report.data}

    def assert_flags(self, expected):
        assert self.flagged == {c: sorted(names) for c, names in expected.items()}, self.text
        assert "failed" not in " ".join(self.report.coverage.not_covered), self.text

    def assert_healthy(self):
        self.assert_flags({})
        assert self.report.verdict == "fits", self.text


def scan(*paths, **options):
    quiet = ProgressBar(io.StringIO())
    outcome, overview = scan_with(InThisProcess(), paths or ["."], ScanOptions(**options), quiet)
    return Scanned(outcome.report, overview)


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, (dict, list)):
        content = json.dumps(content)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def cut(name, share=0.6):
    data = Path(name).read_bytes()
    return write(name, data[: int(len(data) * share)])


def any_size(number):
    """A height and a width that differ from their neighbours'."""
    return 24 + number * 7 % 23, 50 + number * 5 % 19


def pixels(size=(24, 32), channels=3, seed=0):
    values = np.random.default_rng(seed).integers(0, 256, (*size, channels), dtype=np.uint8)
    return values[..., 0] if channels == 1 else values


def class_map(size=(24, 32), ids=(1, 2)):
    values = np.zeros(size, np.uint8)
    for number, each in enumerate(ids):
        values[3 + 4 * number : 7 + 4 * number, 5:15] = each
    return values


def encoded(values, suffix, **options):
    image = Image.fromarray(values) if isinstance(values, np.ndarray) else values
    stream = io.BytesIO()
    Image.init()
    image.save(stream, Image.registered_extensions()[suffix.lower()], **options)
    return stream.getvalue()


def photo(name, size=(24, 32), channels=3, **options):
    return write(name, encoded(pixels(size, channels), Path(name).suffix, **options))


def mask(name, size=(24, 32), ids=(1, 2)):
    return write(name, encoded(class_map(size, ids), Path(name).suffix))


def turned(orientation=6):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif.tobytes()


def npy(name, values):
    stream = io.BytesIO()
    np.save(stream, values)
    return write(name, stream.getvalue())


def npz(name, /, *arrays, **named):
    stream = io.BytesIO()
    np.savez_compressed(stream, *arrays, **named)
    return write(name, stream.getvalue())


def sound(frames=800, channels=1, rate=16000):
    stream = io.BytesIO()
    with wave.open(stream, "wb") as file:
        file.setparams((channels, 2, rate, 0, "NONE", ""))
        file.writeframes(np.random.default_rng(0).bytes(2 * frames * channels))
    return stream.getvalue()
