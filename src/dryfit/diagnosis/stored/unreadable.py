"""unreadable-sample, in stored data."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.stored.case import ScanCase, norm, sample, tally
from dryfit.findings import Sample
from dryfit.wording import counted

_HELP = "fetch or export the listed files again, or leave them out of the data set"
_PICKLED = "`np.load` refuses an array of objects unless `allow_pickle=True`, which can run code"
_MISNAMED = "Pillow and OpenCV go by content and load them; TensorFlow's decoders fail"
_TRUNCATED = "Pillow and TensorFlow raise on a truncated JPEG; OpenCV makes up the rest"
_COMMON_SUFFIXES = (".jpg", ".jpeg", ".png")
_ADVICE = {
    _PICKLED: "save them again as arrays of numbers; lists of unequal length become objects",
    _MISNAMED: "convert them to the format that their names say",
}


def find(case: ScanCase) -> Iterator[Diagnosis]:
    by_loaders: defaultdict[str, list[Sample]] = defaultdict(list)
    for loaders, offender in (*_flawed(case), *_unlike_their_column(case)):
        by_loaders[loaders].append(offender)
    for loaders, samples in by_loaders.items():
        noun = "file" if all(each.record is None for each in samples) else "sample"
        count = counted(len(samples), noun)
        if loaders:
            message = f"{count} cannot be read by every loader"
            help = _ADVICE.get(loaders, "if yours is such a loader, mend them or leave them out")
            yield Diagnosis(message, help, samples=samples, notes=[loaders], severity="warning")
        else:
            is_cut = any(s.detail == "truncated" and words.is_jpeg(s.files[0]) for s in samples)
            notes = [_TRUNCATED] if is_cut else []
            yield Diagnosis(f"{count} cannot be read", _HELP, samples=samples, notes=notes)


def _flawed(case: ScanCase) -> Iterator[tuple[str, Sample]]:
    for group in case.survey.groups:
        flawed = {item for item in group.counts if item.flaw}
        for entry in group.entries(flawed):
            assert entry.item.flaw is not None
            detail, loaders, member = entry.item.flaw
            yield loaders, sample(entry, detail, member)


def _unlike_their_column(case: ScanCase) -> Iterator[tuple[str, Sample]]:
    for column in case.columns:
        kind = norm(tally(column.variants, lambda array: array.kind))
        if kind in ("image", "audio"):
            noun = "an image" if kind == "image" else "sound"
            for _, entry, array in column.where(lambda array: array.kind in ("text", "bytes")):
                yield "", sample(entry, f"`{array.key}` is not {noun}", array.member)
        if norm(tally(column.variants, lambda array: array.dtype == "object")) is False:
            for _, entry, array in column.where(lambda array: array.dtype == "object"):
                yield _PICKLED, sample(entry, "an array of pickled objects", array.member)
        for _, entry, array in column.where(lambda a: a.format == "TIFF" and not a.key):
            if entry.file.lower().endswith(_COMMON_SUFFIXES):
                yield _MISNAMED, sample(entry, f"{array.format}, whatever its name says")
