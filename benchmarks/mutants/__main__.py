"""Plant mistakes in correct programs, and see whether dryfit points at them and mends them.

    python benchmarks/mutants make WORK PROGRAM...   keep the mutants that crash under plain Python
    python benchmarks/mutants check WORK             check those that have not been checked yet
    python benchmarks/mutants score WORK             is the mutated line in the first two places?
    python benchmarks/mutants fix WORK               does `dryfit fix` mend it, and to the original?

A program is a script, or a folder with the script's name and arguments in `command.txt`. Each
command goes on where it was stopped. `score` runs nothing, since `check` keeps its journals.
After `fix`, it also counts a place as equally valid if an edit there alone has mended the program.
It needs `fork`.
"""

import argparse
import importlib
import io
import json
import random
import shlex
import shutil
import time
from collections import Counter
from pathlib import Path

import forks
import mutations
from mutations import COMMAND_LINE, Mutation

from dryfit.checking.check import Options, run_check
from dryfit.fixing.fix import run_fix
from dryfit.report.terminal import show_report

TRIES_PER_MUTANT = 5
CHECK_SECONDS, FIX_SECONDS = 120, 600


def lay_out(program, folder, mutation=None):
    """A fresh copy of a program, and its command."""
    shutil.rmtree(folder, ignore_errors=True)
    if program.is_dir():
        shutil.copytree(program, folder)
        command = shlex.split((program / "command.txt").read_text())
    else:
        folder.mkdir(parents=True)
        command = [Path(shutil.copyfile(program, folder / "train.py")).name]
    if mutation and mutation.file == COMMAND_LINE:
        command[mutation.start] = mutation.text
    elif mutation:
        text = (folder / mutation.file).read_text()
        changed = text[: mutation.start] + mutation.text + text[mutation.end :]
        (folder / mutation.file).write_text(changed)
    return command


def possible_mutations(program, home, seconds):
    rng, folder, coverage = random.Random(home.name), home / "copy", home / "coverage"
    command = lay_out(program, folder)
    if forks.crashes(folder, command, 3 * seconds, briefly=True, coverage=coverage):
        print(f"{program} crashes as it is, so it is left out")
        return []
    ran = [json.loads(line) for line in coverage.read_text().splitlines()]
    command = lay_out(program, folder)
    found = list(mutations.in_arguments(command, rng))
    for file in sorted({file for file, _ in ran if file[:2] != ".." and (folder / file).is_file()}):
        if file.endswith(mutations.SETTINGS):
            found += mutations.in_settings(file, (folder / file).read_text(), rng)
        elif file.endswith(".py"):
            lines = {line for own, line in ran if own == file}
            found += mutations.in_python(file, (folder / file).read_text(), lines, rng)
    return mutations.by_turns(found, rng)


def make(options):
    for program in options.programs:
        home = options.work / program.stem
        if (home / "mutants.json").exists() or is_late(options):
            continue
        kept, folder = [], home / "copy"
        tried = possible_mutations(program, home, options.seconds)
        for mutation in tried[: TRIES_PER_MUTANT * options.count]:
            if len(kept) < options.count:
                command, briefly = lay_out(program, folder, mutation), mutation.kind != "odd sample"
                kept += [mutation] * forks.crashes(
                    folder, command, options.seconds, briefly=briefly
                )
        shutil.rmtree(folder)
        (home / "mutants.json").write_text(json.dumps([str(program), kept]))
        print(f"{home.name}: {len(kept)} mutants")


def mutants(options):
    """One of each program in turn, so that a run which is cut short is still a fair sample."""
    found = []
    for listing in options.work.glob("*/mutants.json"):
        program, kept = json.loads(listing.read_text())
        found += [(n, listing.parent, program, fields) for n, fields in enumerate(kept)]
    for number, home, program, fields in sorted(found):
        if not is_late(options):
            yield Path(program), Mutation(*fields), home / str(number)


def is_late(options):
    return time.monotonic() > options.deadline


def check(options):
    for program, mutation, home in mutants(options):
        if (home / "report.txt").exists() != (options.action == "score"):
            continue
        command = lay_out(program, home / "copy", mutation)
        with forks.forking(home / "copy", home / "check") as live:
            outcome = run_check(command, False, Options(CHECK_SECONDS), live)
        shutil.rmtree(home / "copy")
        errors = [finding for finding in outcome.report.findings if finding.severity == "error"]
        with io.StringIO() as text:
            show_report(outcome, text)
            (home / "report.txt").write_text(f"{mutation}\n{text.getvalue()}")
        rank = rank_of(mutation, command, errors[0]) if errors else "not found"
        if rank == "elsewhere" and is_mended_at(errors[0].change_at[:2], home):
            rank = "equally valid"
        (home / "rank.txt").write_text(rank)
        yield home, mutation, rank


def rank_of(mutation, command, finding):
    if mutation.file == COMMAND_LINE:
        return "first" if f"`{command[mutation.start - 1]} " in finding.help else "elsewhere"
    hits = [at.file == mutation.file and at.line in mutation.lines for at in finding.change_at[:2]]
    return ("first", "second")[hits.index(True)] if any(hits) else "elsewhere"


def is_mended_at(places, home):
    """Whether `fix` has changed those lines alone, after which plain Python ran the program."""
    if text_of(home / "fixed.txt") not in ("repaired", "the original"):
        return False
    changed, file, line = set(), "", 0
    for row in text_of(home / "patch.diff").splitlines():
        if row.startswith("--- a/"):
            file = row.removeprefix("--- a/")
        elif row.startswith("@@ -"):
            line = int(row.split()[1][1:].partition(",")[0])
        elif row.startswith(("-", " ")):
            changed |= {(file, line)} if row[0] == "-" else set()
            line += 1
    return bool(changed) and changed <= {(at.file, at.line) for at in places}


def text_of(path):
    return path.read_text() if path.exists() else ""


def fix(options):
    for program, mutation, home in mutants(options):
        if options.missed and text_of(home / "rank.txt") != "elsewhere":
            continue
        result, folder = home / "fixed.txt", home / "copy"
        if not result.exists():
            command = lay_out(program, folder)
            original = contents(folder), command
            command = lay_out(program, folder, mutation)
            mutant = contents(folder), command
            shutil.rmtree(home / "fix", ignore_errors=True)
            with forks.forking(folder, home / "fix") as live:
                fixed = run_fix(command, False, Options(FIX_SECONDS), live, write=True, unsafe=True)
            (home / "patch.diff").write_bytes(fixed.patch)
            for found in (finding.fix for finding in fixed.outcome.report.findings):
                command = [command[0], *((found and found.arguments) or command[1:])]
            now = contents(folder), command
            if now == mutant:
                result.write_text("no fix")
            elif forks.crashes(folder, command, options.seconds, briefly=False):
                result.write_text("still crashes")
            else:
                result.write_text("the original" if now == original else "repaired")
            shutil.rmtree(folder)
        yield home, mutation, result.read_text()


def contents(folder):
    files = (path for path in folder.rglob("*") if path.suffix in (".py", *mutations.SETTINGS))
    return {path: path.read_text() for path in files}


def main():
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.add_argument("action", choices=["make", "check", "score", "fix"])
    parser.add_argument("work", type=lambda path: Path(path).resolve())
    parser.add_argument("programs", nargs="*", type=lambda path: Path(path).resolve())
    parser.add_argument("--count", type=int, default=8, help="mutants of each program")
    parser.add_argument("--seconds", type=int, default=5, help="processor time in which to crash")
    parser.add_argument("--missed", action="store_true", help="fix only what `score` has missed")
    parser.add_argument("--preload", default="", help="modules to import once, as in torch,numpy")
    parser.add_argument("--pause-after", type=float, default=float("inf"), metavar="SECONDS")
    options = parser.parse_args()
    options.deadline = time.monotonic() + options.pause_after
    for module in filter(None, options.preload.split(",")):
        importlib.import_module(module)
    if options.action == "make":
        return make(options)
    results = Counter()
    for home, mutation, result in (fix if options.action == "fix" else check)(options):
        print(f"{result:14}{mutation.kind:12}{home.relative_to(options.work)}")
        results.update([(mutation.kind, result), ("all", result)])
    for kind in sorted({kind for kind, _ in results}):
        counts = {result: n for (own, result), n in sorted(results.items()) if own == kind}
        print(f"{kind}: {sum(counts.values())} mutants, {counts}")
    return print("paused before the end") if is_late(options) else None


main()
