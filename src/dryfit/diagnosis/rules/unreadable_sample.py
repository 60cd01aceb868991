"""A file is empty, truncated or not what its name says, and cannot be loaded.

Downloads break off and error pages get saved as `.jpg`. The run dies when it reaches the first
such file, and the error seldom names it.
"""

from __future__ import annotations

from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import load_errors, offenders, places
from dryfit.diagnosis.runs.case import Case
from dryfit.wording import counted

EXAMPLE = """
    import numpy as np
    from torch.utils.data import DataLoader, Dataset

    for i in range(40):
        np.save(f"clip_{i}.npy", np.zeros(8))
    open("clip_31.npy", "wb").close()

    class Clips(Dataset):
        def __len__(self):
            return 40

        def __getitem__(self, i):
            return np.load(f"clip_{i}.npy")

    for clips in DataLoader(Clips(), batch_size=4):
        pass
"""
FIX = ('open("clip_31.npy", "wb").close()', 'np.save("clip_31.npy", np.zeros(8))')
NEEDS_ALL_SAMPLES = True


def explain(case: Case) -> Diagnosis | None:
    failure = case.failure
    if not load_errors.is_of_decoding(failure.error, failure.message):
        return None
    dataset = case.dataset
    rows = len(dataset.rows)
    others_load = len(dataset.failed) < rows / 2 if rows else len(failure.files) > 4
    samples = offenders.that_failed(case)
    if not others_load or not any(sample.files for sample in samples):
        return None
    return Diagnosis(
        f"{counted(len(samples), 'file')} cannot be decoded",
        "replace or remove the listed files, or leave them out of the data set's list",
        [places.reading_place(case), case.raised_at, case.lines.batching],
        samples=samples,
        samples_complete=dataset.complete,
    )
