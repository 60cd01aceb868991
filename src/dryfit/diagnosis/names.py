"""The names of the causes. This module imports no rule, since most commands need none."""

from collections.abc import Iterable

from dryfit.errors import UsageError

# Where several causes fit, the one that comes first here wins: a fault in particular samples,
# then the batch's size, then the model's structure, then the pairing of output and target.
CAUSE_NAMES = (
    "checkpoint-shape",
    "unreadable-sample",
    "lossy-mask",
    "label-range",
    "empty-sample",
    "unpaired-data",
    "frozen-signature",
    "batch-of-one",
    "fixed-batch-size",
    "odd-sample",
    "ragged-batch",
    "axis-order",
    "merged-axes",
    "input-too-small",
    "stride-mismatch",
    "stride-rounding",
    "feature-size",
    "input-mismatch",
    "reshape-size",
    "label-encoding",
    "head-size",
    "target-shape",
    "silent-broadcast",
    "shape-mismatch",
    "out-of-memory",
    "non-finite-sample",
    "sample-error",
)


def require_known(names: Iterable[str]) -> None:
    for name in names:
        if name not in CAUSE_NAMES:
            raise UsageError(f"no such cause: {name}; `dryfit causes` lists them")
