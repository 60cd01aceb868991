"""Sizes of memory, and the advice for a job that needs other hardware."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dryfit.checking.hardware import needs_a_real_gpu
from dryfit.checking.sizes import bytes_in
from dryfit.diagnosis.rules import out_of_memory
from dryfit.diagnosis.runs.case import Case
from dryfit.errors import UsageError
from dryfit.evidence.data import Batch, Field
from dryfit.evidence.run import Failure, MemoryNeed, MemoryUse, Moment
from dryfit.source.project import Project
from dryfit.wording import bytes_text

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)
sizes = st.integers(1, 10**12)


@pytest.mark.parametrize(
    ("text", "count"),
    [("24GB", 24 * 10**9), ("1.5 GiB", 3 << 29), ("80g", 80 * 10**9), (4096, 4096)],
)
def test_a_size_is_read(text, count):
    assert bytes_in(text) == count


@pytest.mark.parametrize("text", ["", "24", "0GB", "-1GB", "GB", "24 apples", "1e9", True])
def test_what_is_no_size_is_refused(text):
    with pytest.raises(UsageError, match="such as 24GB"):
        bytes_in(text)


@seeded
@given(st.integers(1024, 10**14))
def test_a_size_that_is_shown_can_be_given_back(count):
    assert bytes_in(bytes_text(count)) == pytest.approx(count, rel=0.006)


@seeded
@given(st.lists(st.builds(MemoryUse, sizes, sizes, sizes, sizes), min_size=1), sizes)
def test_the_advised_batch_is_the_largest_that_fits(instants, room):
    batch = Batch((Field("ids", (64, 512), "int64"),), size=64)
    need = MemoryNeed(0, tuple(instants), Moment(), batch)
    case = Case(Failure("", "", batch=batch), Project({}), dict, "")
    limit = max(use.fixed for use in instants) + room

    def fits(size):
        return all(64 * use.fixed + use.activations * size <= 64 * limit for use in instants)

    found = out_of_memory.judge(case, need, limit)
    assert (found is None) == fits(64)
    if found is not None:
        advised = re.search(r"batch size of (\d+)", found.help)
        size = int(advised[1]) if advised else 0
        assert fits(size) and not fits(size + 1)
    assert "no batch size would fit" in out_of_memory.judge(case, need, limit - room).help


def test_a_package_that_needs_a_gpu_is_named_with_what_to_pass_instead():
    line = needs_a_real_gpu(Failure("ModuleNotFoundError", "No module named 'flash_attn'"))
    assert line.startswith("flash-attn") and 'attn_implementation="sdpa"' in line
    assert needs_a_real_gpu(Failure("ModuleNotFoundError", "No module named 'timm'")) is None
