"""Remove what a run made, where it is still the run's own."""

from __future__ import annotations

import contextlib
import glob
import itertools
import os
import shutil
import stat
import subprocess
import sys

from dryfit.guard import notes
from dryfit.guard.config import RunConfig, is_within
from dryfit.guard.portable.journal import Journal
from dryfit.system import files


def remove_made(run: RunConfig) -> None:
    """Every process of the run must have ended. What has to stay is added to its notes."""
    with contextlib.closing(Journal(run.shared)) as journal:
        journal.catch_up()
    in_use = _being_written() if journal.made else set()
    stayed = []
    for path in sorted(journal.made, reverse=True):  # a folder's content comes before it
        ours = journal.is_ours(path) and path not in in_use
        if os.path.lexists(path) and not (ours and _remove(path, journal, run)):
            stayed.append(path)
    stayed = [path for path in stayed if not run.leads_to_open_place(path)]
    for path in stayed:
        notes.really_wrote(run.shared, path)
    if stayed:
        more = f" and {len(stayed) - 1} more" if len(stayed) > 1 else ""
        text = f"Left in place, since something else wrote there too: {stayed[0]}{more}."
        notes.add(run.shared, text)


def _remove(path: str, journal: Journal, run: RunConfig) -> bool:
    try:
        if os.path.islink(path) or not os.path.isdir(path):
            files.remove(path)
        elif path in journal.temporary:
            shutil.rmtree(path)
        elif not _hand_over(path, journal, run):
            os.rmdir(path)
    except OSError:
        return False
    return True


def _hand_over(folder: str, journal: Journal, run: RunConfig) -> bool:
    """Another check may be about to write in a folder that it found here, so it inherits that."""
    parent = glob.escape(os.path.dirname(os.path.dirname(run.folder)))
    for other in glob.glob(os.path.join(parent, "dryfit-scratch-*", "run-*", "shared", "journal")):
        shared = os.path.dirname(other)
        with contextlib.suppress(OSError):
            if shared != run.shared and files.is_own(os.stat(other)):
                with contextlib.closing(Journal(shared)) as theirs:
                    theirs.catch_up()
                    if any(is_within(used, folder) for used in theirs.used):
                        theirs.record("made", folder, journal.made[folder])
                        return True
    return False


def _being_written() -> set[str]:
    """A real training run may be appending to a log that this run happened to create."""
    if sys.platform != "linux":
        return _being_written_by_lsof()
    opened = set()
    for link in glob.iglob("/proc/[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            if os.lstat(link).st_mode & stat.S_IWUSR:
                opened.add(os.readlink(link))
    return opened


def _being_written_by_lsof() -> set[str]:
    if sys.platform == "win32":  # which itself refuses to remove a file that is open
        return set()
    try:
        words = ["lsof", "-nP", "-Fan", "-u", str(os.geteuid())]
        fields = os.fsdecode(subprocess.run(words, capture_output=True).stdout).splitlines()
    except OSError:
        return set()
    return {name[1:] for access, name in itertools.pairwise(fields) if access in ("aw", "au")}
