"""Class masks are stored in a lossy format, which invents ids.

JPEG blurs the border between two classes into values that belong to neither. They show up as ids
out of range; those that happen to be in range are silently wrong.
"""

from __future__ import annotations

import dataclasses
import re

from dryfit.diagnosis import advice, words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import bad_ids, places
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

_FORMAT = re.compile(r"\bjpe?g$", re.IGNORECASE)
_MASKS = re.compile(r"mask|label|seg|annot|target", re.IGNORECASE)


def explain(case: Case) -> Diagnosis | None:
    op, mismatch = case.op, case.mismatch
    if op is None or mismatch is None or mismatch.kind != "range" or bad_ids.are_positions(op):
        return None
    targets = (field for row in case.dataset.rows[:1] for field in row.fields[1:])
    if op.id_input.ndim < 2 or not any(len(f.shape) >= 2 and f.ids for f in targets):
        return None
    found = bad_ids.diagnosis(case, op)
    masks = [sample.files[0] for sample in found.samples if sample.files]
    if not masks or not all(map(words.is_jpeg, masks)):
        return None
    reading = places.reading_place(case, op.id_input.source)
    return dataclasses.replace(
        found,
        message=f"masks stored as JPEG hold invented ids: {found.message}",
        help=advice.EXPORT_AS_PNG,
        change_at=[_naming_place(case), reading, case.lines.data],
        repairs=(),  # more classes would only learn the invented ids
    )


def _naming_place(case: Case) -> Place | None:
    """The line that names the masks' format: one that mentions masks, or else the last."""
    project = case.project
    named = [project.place(n) for n in project.nodes() if _FORMAT.search(text_of(n) or "")]

    def rank(place: Place) -> tuple[bool, int]:
        line = project.files[place.file].split("\n")[place.line - 1]
        return bool(_MASKS.search(line)), place.line

    return max(named, key=rank, default=None)
