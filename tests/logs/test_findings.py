"""What is said about an error: its facts, its repeats, known bugs, and the command to run."""

import re
import shlex

import pytest
from logged import GRIDS, causes, only, traceback

import dryfit
from dryfit.diagnosis.catalogue import CAUSES
from dryfit.diagnosis.logs.priors import PRIORS
from dryfit.logs.known_bugs import BUGS

FLATTENED = "InvalidArgumentError: Incompatible shapes: [6400] vs. [32,200]\n"
METRIC = "\t [[{{node metrics/acc/Equal}}]]\n"
# For each known bug in order, a log that has its signs.
SIGNS = [
    FLATTENED + METRIC,
    "InvalidArgumentError: Incompatible shapes: [32] vs. [32,7]\n" + METRIC,
    traceback(
        "`generator` yielded an element of shape (8, 9) where an element of shape (None, 6) was "
        "expected.",
        "TypeError",
        "site-packages/keras/src/utils/traceback_utils.py",
    ),
    "InvalidArgumentError: Incompatible shapes: [0,4] vs. [16,4]\n [[node losses/RCNNLoss/sub_1]]",
    traceback("Trying to resize storage that is not resizable", file="torch/collate.py"),
]


def notes(log):
    return " | ".join(only(log).notes)


@pytest.mark.parametrize(
    ("message", "fact"),
    [
        ("Incompatible shapes: [6400] vs. [32,200]", "6400 = 32 x 200"),
        (
            "Incompatible shapes: [4,20,24,7] vs. [4,10,12,7]",
            "both grid axes differ by a factor of 2",
        ),
        ("Incompatible shapes: [4,28,28,7] vs. [4,30,30,7]", "both grid axes are 2 apart"),
        ("Incompatible shapes: [4,3,9,9] vs. [4,9,9,3]", "the same sizes in another order"),
        ("Incompatible shapes: [32] vs. [32,7]", "[32] is [32, 7] without its axis 1"),
        ("shape '[64, 784]' is invalid for input of size 9408", "9408 = 12 x 784"),
        ("shape '[-1, 400]' is invalid for input of size 2304", "2304 = 5 x 400 + 304"),
    ],
)
def test_what_the_numbers_reveal(message, fact):
    assert fact in notes(traceback(message))


def test_a_guess_is_never_stated_as_a_fact():
    finding = only(traceback())
    assert (
        finding.message == "an elementwise operation cannot combine size 23 with size 46 on axis 3"
    )
    guesses = [note for note in finding.notes if any(name in note for name in CAUSES)]
    assert [re.match(r"(?:most likely|or else) ([\w-]+):", g)[1] for g in guesses] == causes(
        finding
    )
    assert all(" may " in guess for guess in guesses)
    assert finding.help.startswith("if it is stride-mismatch, ")
    assert (finding.change_at, finding.samples, finding.samples_complete) == ((), (), False)
    assert not finding.certain


def test_every_cause_can_be_guessed():
    assert list(PRIORS) == [name for name in CAUSES if name in PRIORS]


def test_a_failing_rule_is_owned_up_to(monkeypatch):
    monkeypatch.setitem(PRIORS, "head-size", lambda case: 1 / 0)
    report = dryfit.explain(traceback())
    assert report.findings[0].cause == "stride-mismatch"
    assert "failed at its rule for head-size" in report.coverage.not_covered[-1]


def test_repeats_are_folded_and_counted():
    assert "this error 3,000 times" in notes(traceback() * 3000)


def test_repeats_with_other_numbers_are_listed():
    assert "also for 24 with 48" in notes(
        traceback() + traceback(GRIDS.replace("23", "24").replace("46", "48"))
    )


def test_an_error_raised_from_another_is_the_same_fault():
    first = traceback("expected sequence of length 9 at dim 1 (got 4)", "ValueError")
    second = traceback(
        "Unable to create tensor, you should probably activate truncation and/or padding",
        "ValueError",
    )
    link = "\nThe above exception was the direct cause of the following exception:\n\n"
    assert only(first + link + second).cause == "ragged-batch"


def test_of_many_faults_the_first_and_the_last_are_kept():
    logs = [
        traceback(
            f"size of tensor a {n}: The {GRIDS[4:].replace('46', str(50 + n))}", code=f"f{n}()"
        )
        for n in range(9)
    ]
    report = dryfit.explain("".join(logs))
    assert [
        re.search(r"with size (\d+)", f.message)[1] for f in report.findings
    ] == "50 51 52 53 58".split()
    assert "4 more shape errors in the log" in report.coverage.not_covered


def test_what_the_log_prints_next_is_not_quoted():
    assert "srun" not in notes(traceback() + "srun: error: node7: task 0: Exited with code 1\n")


@pytest.mark.parametrize(
    "log",
    [
        "",
        "Epoch 1/2\nloss 0.4, input shape (3, 4), output shape (3, 5)\n",
        traceback("CUDA out of memory. Tried to allocate a tensor of shape [64, 512] or [2, 3]"),
        traceback("OOM when allocating tensor with shape[32,3,9,9]", "ResourceExhaustedError"),
        traceback("name 'shape' is not defined", "NameError", code=f"print('{GRIDS}')"),
        traceback("NCCL broadcast failed: expected 4 ranks, got 3"),
        traceback("refused", "OSError") + "copying a param with shape [3] from checkpoint, the "
        "shape in current model is [4]",
        traceback("[Errno 2] No such file or directory: 'labels.csv'", "FileNotFoundError"),
        "Input is empty",
    ],
)
def test_nothing_is_invented(log):
    report = dryfit.explain(log)
    assert (report.verdict, report.findings) == ("inconclusive", ())
    assert report.coverage.not_covered


def test_another_error_in_the_log_is_not_passed_over():
    report = dryfit.explain(traceback() + traceback("CUDA out of memory"))
    assert "RuntimeError: CUDA out of memory" in report.coverage.not_covered[-1]


@pytest.mark.parametrize(("bug", "log"), list(zip(BUGS, SIGNS, strict=True)))
def test_each_known_bug_by_its_signs(bug, log):
    finding = only(log)
    assert [known for known in BUGS if known.source in " ".join(finding.notes)] == [bug]
    assert bug.cause in ("", finding.cause) and bug.remedy in finding.help


@pytest.mark.parametrize(
    ("versions", "is_named"),
    [
        ("Keras==2.2.4", True),
        ("My keras version is 2.2", True),
        ("It works in keras 2.2.2 but not in 2.2.3", True),
        ("tensorflow 1.9.0", True),
        ("keras 2.2.5", False),
        ("Keras version: 2.1.6", False),
    ],
)
def test_a_version_can_rule_a_known_bug_out(versions, is_named):
    assert (BUGS[0].source in notes(f"{versions}\n{FLATTENED}{METRIC}")) == is_named


def test_the_same_numbers_elsewhere_are_no_known_bug():
    assert "known" not in notes(FLATTENED + "\t [[{{node loss/sub}}]]")


@pytest.mark.parametrize(
    ("file", "script"),
    [
        ("my runs/a;b $(c).py", "my runs/a;b $(c).py"),
        ("--full.py", "./--full.py"),
        ("/opt/env/bin/trainer", "/opt/env/bin/trainer"),
        ("a`b`.py", "SCRIPT"),
        ("<stdin>", "SCRIPT"),
    ],
)
def test_the_command_that_settles_it_is_quoted(file, script):
    command = re.search(r"run `(.*)`$", only(traceback(file=file)).help)[1]
    assert shlex.split(command) == ["dryfit", "check", script]
    assert command == shlex.join(["dryfit", "check", script])
