"""Class masks are stored in a lossy format, which invents ids.

JPEG blurs the border between two classes into values that belong to neither. They show up as ids
out of range; those that happen to be in range are silently wrong.
"""

from __future__ import annotations

import dataclasses
import re

from dryfit.diagnosis import advice
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.rules import label_range
from dryfit.diagnosis.runs import offenders, places
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.graph import Place
from dryfit.source.project import text_of

EXAMPLE = """
    import numpy as np
    import torch
    from PIL import Image
    from torch.utils.data import DataLoader, Dataset

    SUFFIX = ".jpg"
    for i in range(8):
        mask = np.random.default_rng(i).choice([0, 3], (16, 16)).astype("uint8")
        Image.fromarray(mask).save(f"mask_{i}{SUFFIX}", quality=95)

    class Scenes(Dataset):
        def __len__(self):
            return 8

        def __getitem__(self, i):
            mask = np.array(Image.open(f"mask_{i}{SUFFIX}"))
            return torch.rand(3, 16, 16), torch.from_numpy(mask).long()

    model = torch.nn.Conv2d(3, 4, 1)
    for images, masks in DataLoader(Scenes(), batch_size=4):
        torch.nn.functional.cross_entropy(model(images), masks).backward()
"""
FIX = ('".jpg"', '".png"')
NEEDS_ALL_SAMPLES = True

_LOSSY = (".jpg", ".jpeg")
_FORMAT = re.compile(r"\bjpe?g$", re.IGNORECASE)
_MASKS = re.compile(r"mask|label|seg|annot|target", re.IGNORECASE)


def explain(case: Case) -> Diagnosis | None:
    found = label_range.explain(case)
    ids = case.op.id_input if found and case.op and case.op.attrs.has_limit else None
    if found is None or ids is None or len(ids.shape) < 2 or not found.samples:
        return None
    masks = [sample.files[0] for sample in found.samples if sample.files]
    is_grid = any(
        len(f.shape) >= 2 and f.ids for row in case.dataset.rows[:1] for f in row.fields[1:]
    )
    if not is_grid or not masks or not all(offenders.suffix(file) in _LOSSY for file in masks):
        return None
    return dataclasses.replace(
        found,
        message=f"masks stored as JPEG hold invented ids: {found.message}",
        help=advice.EXPORT_AS_PNG,
        change_at=[
            _naming_place(case),
            places.reading_place(case, ids.source),
            places.data_place(case),
        ],
    )


def _naming_place(case: Case) -> Place | None:
    """The line that names the masks' format: one that speaks of masks, or else the last."""
    project = case.project
    named = [project.place(n) for n in project.nodes() if _FORMAT.search(text_of(n) or "")]

    def rank(place: Place) -> tuple[bool, int]:
        line = project.files[place.file].split("\n")[place.line - 1]
        return bool(_MASKS.search(line)), place.line

    return max(named, key=rank, default=None)
