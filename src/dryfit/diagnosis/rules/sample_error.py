"""Particular samples make the script raise an error that no other cause covers.

A record lacks a key, a label is null or spelt in another way, or the script's own assertion refuses
a value. The error names none of them, and the run dies at the first.
"""

from __future__ import annotations

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import places, tested
from dryfit.diagnosis.runs.case import Case

EXAMPLE = """
    from torch.utils.data import DataLoader, Dataset

    CLASSES = {"cat": 0, "dog": 1}
    labels = ["Dog" if i == 31 else "dog" for i in range(40)]

    class Pets(Dataset):
        def __len__(self):
            return len(labels)

        def __getitem__(self, i):
            return CLASSES[labels[i]]

    for batch in DataLoader(Pets(), batch_size=4):
        pass
"""
FIX = ("CLASSES[labels[i]]", "CLASSES[labels[i].lower()]")
NEEDS_ALL_SAMPLES = True

_FEWEST_THAT_LOAD = 8
_WHEN = {"sample": "on loading", "batching": "in batching", "step": "in a step"}
_HELP = {
    "key": "add {} to the listed samples, read it with a default, or leave them out",
    "type": "give {} a proper value in the listed samples, or leave them out",
    "text": "correct {} in the listed samples, or bring every spelling to one as it is read",
    "length": "cut or pad {} to a length that works, or leave the listed samples out",
    "value": "correct {} in the listed samples, or leave them out",
}
_OTHERWISE = "correct the listed samples or leave them out, or have the code allow for them"


def explain(case: Case) -> Diagnosis | None:
    failure, found, rows = case.failure, case.tested, case.dataset.rows
    if found is None or not tested.samples(case):
        return None
    loads = len(rows) - len(case.dataset.failed)
    if failure.stage == "sample" and not found.tried:
        if loads < max(len(case.dataset.failed), _FEWEST_THAT_LOAD):
            return None
    data = [case.lines.data, places.reading_place(case, found.key), case.lines.batching]
    is_one = len(tested.samples(case)) == 1
    what = "end{} the script" if failure.error == "SystemExit" else f"raise{{}} {failure.error}"
    return Diagnosis(
        f"{tested.share(case)} {what.format('s' * is_one)} {_WHEN.get(failure.stage, '')}".strip(),
        _HELP.get(found.trait, _OTHERWISE).format(words.data_key(found.key)),
        [data[0], case.raised_at, *data] if failure.stage == "step" else [case.raised_at, *data],
    )
