"""WAV, FLAC and Ogg through soundfile."""

from __future__ import annotations

import re
from typing import Any

from dryfit.evidence.survey import Array, Flaw, Item
from dryfit.formats import limits
from dryfit.formats.byte_sources import ByteSource
from dryfit.formats.readers import values
from dryfit.formats.request import Request, Unread, Unreadable, library

_DTYPES = {"PCM_U8": "uint8", "PCM_S8": "int8", "PCM_16": "int16", "PCM_24": "int24"}
_DTYPES |= {"PCM_32": "int32", "FLOAT": "float32", "DOUBLE": "float64"}
_SHORT_DATA = re.compile(r"^data\s*: (\d+) \(should be (\d+)\)", re.MULTILINE)
_UNKNOWN_LENGTH = 0x7FFF0000  # and above: what writers to a pipe put in the header
_BLOCK_FRAMES = 1 << 16


def read(source: ByteSource, request: Request) -> Item:
    soundfile = library("soundfile", "audio")
    try:
        with soundfile.SoundFile(source.stream()) as sound:
            if sound.frames >= 1 << 62:
                raise Unread("its header gives no length")
            shape, rate = (sound.frames, sound.channels), f"{sound.samplerate} Hz"
            dtype = _DTYPES.get(sound.subtype, sound.subtype.lower())
            array = Array("", shape, dtype, "audio", sound.format.replace("WAVEX", "WAV"), rate)
            flaw = _flaw(sound)
            try:
                return Item((array if flaw else _read_on(array, sound, source, request),), flaw)
            except RuntimeError:
                return Item((array,), Flaw("truncated or damaged"))
    except soundfile.LibsndfileError as error:
        if "unimplemented" in error.error_string.lower():
            raise Unread("libsndfile does not know its encoding") from None
        raise Unreadable(f"cannot be read as audio: {error.error_string.rstrip('.')}") from None


def _flaw(sound: Any) -> Flaw | None:
    short = _SHORT_DATA.search(sound.extra_info)
    if short and int(short[2]) + 8 < int(short[1]) < _UNKNOWN_LENGTH:
        loaders = "soundfile and `wave` return the part that is there; `tf.audio.decode_wav` fails"
        return Flaw(f"truncated: {int(short[2]):,} of {int(short[1]):,} bytes of sound", loaders)
    if not sound.frames:
        return Flaw("no sound after the header", "soundfile returns an array of length 0")
    return None


def _read_on(array: Array, sound: Any, source: ByteSource, request: Request) -> Array:
    if request.decode:
        limits.require_modest(2 * sound.frames * sound.channels, source.size)
        while len(block := sound.read(_BLOCK_FRAMES, dtype="float32")):
            array = array._replace(non_finite=array.non_finite or values.non_finite(block))
    elif sound.format == "FLAC":
        sound.seek(sound.frames - 1)
        sound.read(1)
    return array
