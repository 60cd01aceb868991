"""Read a failure's traceback as `dryfit explain` would, so that a run never says less."""

from __future__ import annotations

from dryfit.diagnosis.catalogue import CAUSES
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import restructuring
from dryfit.diagnosis.runs.case import Case
from dryfit.diagnosis.runs.diagnose import Candidate
from dryfit.evidence import messages
from dryfit.evidence.graph import Place
from dryfit.findings import Finding

_OF_ROWS = ("merged-axes", "fixed-batch-size", "unpaired-data")


def guess(case: Case, command: str) -> Finding | None:
    # The known wordings are slow to compile, and most checks need none.
    from dryfit.diagnosis.logs.diagnose import guessed_finding
    from dryfit.logs import reading
    from dryfit.logs.crashes import Log

    log = Log()
    log.read(reading.blocks(reading.sliced(case.failure.traceback)))
    crashes = [crash for crash in log.crashes if crash.frames]
    if not crashes or not case.may_be_about_shapes:
        return None
    return guessed_finding(crashes[-1], command, case.troubles)


def at_least_explained(case: Case, found: Candidate | None) -> Candidate | None:
    """A guess takes the lead only where the rules had no operands and no samples to go by."""
    if found is not None:
        is_blind = case.mismatch is None and not found.diagnosis.samples
        if found.cause.name != "shape-mismatch" or not is_blind:
            return found
    elif not _is_last_in_its_traceback(case):
        return None
    guessed = guess(case, "")
    if guessed is None or (found is not None and _adds_nothing(case, guessed)):
        return found
    site, known = guessed.raised_at, found.diagnosis if found else Diagnosis("", "")
    in_graph = site and site.file in case.project.files and Place(site.file, site.line)
    diagnosis = Diagnosis(
        guessed.message,
        guessed.help.partition(". To settle it")[0],
        [in_graph or None, *known.change_at],
        [*known.notes, *(note for note in guessed.notes if not note.startswith("the error was"))],
        alternatives=guessed.alternatives,
        certain=False,
        repairs=restructuring.padding(case) if guessed.cause == "ragged-batch" else known.repairs,
    )
    return Candidate(case, CAUSES[guessed.cause], diagnosis)


def _adds_nothing(case: Case, guessed: Finding) -> bool:
    """The run knows the batch's size, which a log does not: a guess about rows must involve it."""
    sizes = [size for size in (case.batch.size, case.batch.usual_size) if size]
    said = [number for number in messages.numbers_in(case.failure.message) if number]
    is_of_other_sizes = bool(sizes and said) and all(n % size for n in said for size in sizes)
    return guessed.cause == "shape-mismatch" or (guessed.cause in _OF_ROWS and is_of_other_sizes)


def _is_last_in_its_traceback(case: Case) -> bool:
    """An error that the script had handled may stand before it."""
    failure = case.failure
    is_alone = "During handling of the above" not in failure.traceback
    return is_alone or messages.says_shapes(failure.error, failure.message)
