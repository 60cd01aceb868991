"""The report as text."""

import dataclasses
import io

from dryfit.findings import Coverage, Finding, Location, Operand, Report, Sample, TrailStep, When
from dryfit.report import phrases
from dryfit.report.outcome import Outcome
from dryfit.report.terminal import show_report

FINDING = Finding(
    cause="label-range",
    alternatives=(),
    severity="error",
    message="class id 89 does not fit a one-hot of depth 80",
    notes=("6 of the 9 ids are 80 or more",),
    help="set `CLASSES` (train.py:1) to 90",
    raised_at=Location("train.py", 2),
    change_at=(Location("train.py", 1),),
    when=When("train", 0, 1986),
    operands=(
        Operand(
            "a",
            (3, 4),
            "float32",
            (TrailStep("mask", (3, 4), Location("train.py", 2), "keeps 3 rows"),),
        ),
        Operand("wanted", (9, 4), "float32"),
    ),
    samples=(Sample(("photo.json",), 1986, None, "id 89"),),
    samples_complete=True,
)


def shown(finding):
    stream = io.StringIO()
    report = Report(
        "faulty", (finding,), Coverage(2400, 4, 2400, "overlay", ("the steps after the fault",))
    )
    sources = {"train.py": "CLASSES = 80\n    loss = abs(a - wanted) / len(a)\n"}
    show_report(Outcome(report, sources), stream)
    return stream.getvalue()


def test_the_layout():
    assert shown(FINDING).splitlines() == [
        "error[label-range]: class id 89 does not fit a one-hot of depth 80",
        "  --> train.py:2, at training step 1986 of epoch 0",
        "   |",
        " 2 | loss = abs(a - wanted) / len(a)",
        "   |            ^ [3, 4]",
        "   |                ^^^^^^ [9, 4]",
        "  how `a` came to be [3, 4]",
        "    train.py:2  mask  keeps 3 rows",
        "  note: 6 of the 9 ids are 80 or more",
        "  1 offending sample",
        "    photo.json (index 1986)  id 89",
        "  help: set `CLASSES` (train.py:1) to 90",
        "  change: train.py:1  CLASSES = 80",
        "",
        "faulty: 1 error. Read 2,400 samples and ran 2,400 steps: 4 computed in full, and 2,396 in "
        "which the",
        "        arithmetic on the weights was skipped. No file was changed.",
        "not covered: the steps after the fault",
    ]


def test_file_names_stay_text():
    names = ("[bold]a[/bold]\x1b[2J\n\udcff.png",)
    text = shown(dataclasses.replace(FINDING, samples=(Sample(names),)))
    assert r"[bold]a[/bold]\x1b[2J\n\udcff.png" in text


def test_many_samples_are_cut_with_a_way_to_see_the_rest():
    text = shown(
        dataclasses.replace(FINDING, samples=tuple(Sample(index=n) for n in range(10_000)))
    )
    assert "and 9,992 more; `--report out.json` lists them all" in text
    assert len(text.splitlines()) < 30


def test_a_name_that_is_assigned_again_is_marked_where_it_is_used():
    operand = Operand("state", (2, 3), None, ())
    assert phrases.operand_starts("out, state = gru(x, state)", [operand]) == [(20, operand)]
