"""A file's header gives the shape that the script would have loaded."""

import wave

import numpy as np
import pytest
from PIL import Image

from dryfit.tracing.failure.stored_shapes import stored_samples


def shapes(*files):
    return [tensor.shape for tensor in stored_samples([*map(str, files)], (len(files),))]


@pytest.fixture
def scalar(tmp_path):
    np.save(tmp_path / "scalar.npy", 1)
    return tmp_path / "scalar.npy"


@pytest.mark.parametrize(
    "name", ["L.png", "P.png", "LA.png", "RGB.jpg", "CMYK.jpg", "P.gif", "RGBA.tif"]
)
def test_images_as_pillow_loads_them(tmp_path, scalar, name):
    turned = Image.Exif()
    turned[0x0112] = 6
    options = {} if name.endswith(".tif") else {"exif": turned}
    Image.new(name.split(".")[0], (5, 3)).save(tmp_path / name, **options)
    with Image.open(tmp_path / name) as image:
        assert shapes(tmp_path / name, scalar) == [np.asarray(image).shape, ()]


def test_sound_and_files_that_cannot_be_loaded(tmp_path, scalar):
    with wave.open(str(tmp_path / "a.wav"), "wb") as sound:
        sound.setparams((2, 1, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(8))
    assert shapes(tmp_path / "a.wav", scalar) == [(4, 2), ()]
    np.save(tmp_path / "objects.npy", np.array([None]))
    (tmp_path / "text.png").write_text("no picture")
    for name in ("objects.npy", "text.png", "missing.npy"):
        assert shapes(tmp_path / name, scalar) == []
