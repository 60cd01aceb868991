"""Edits, diffs and writes, on any text."""

import itertools
import json
import os
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from dryfit.evidence import cells
from dryfit.evidence.spans import Span
from dryfit.findings import Edit, Location
from dryfit.fixing import diff, saving
from dryfit.fixing.arguments import in_shell_script, with_flag
from dryfit.fixing.change import Change, Replacement
from dryfit.fixing.documents import Document, NotEditable, Splice, spliced
from dryfit.fixing.draft import Draft, compose
from dryfit.lineage.shapes import order_between

QUICK = settings(max_examples=200, deadline=None, derandomize=True, database=None)
TEXT = st.text("ab\n", max_size=12)


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def changed(draft, path, seen, *replacements):
    spans = (Replacement(Span(str(path), *at), text) for *at, text in replacements)
    return draft.changed(Change(tuple(spans)), {str(path): seen})


@QUICK
@given(TEXT, st.data())
def test_rounds_of_edits_come_out_as_edits_of_the_original(original, data):
    text, pieces = original, ()
    for number in range(4):
        start = data.draw(st.integers(0, len(text)))
        splice = Splice(start, data.draw(st.integers(start, len(text))), data.draw(TEXT))
        text, pieces = spliced(text, [splice]), compose(original, pieces, splice, number)
        assert spliced(original, (piece.splice for piece in pieces)) == text
        assert all(a.splice.end <= b.splice.start for a, b in itertools.pairwise(pieces))


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1"])
def test_the_encoding_and_the_line_endings_stay(ending, encoding, tmp_path):
    head = "# coding: latin-1\n" if encoding == "latin-1" else "#\n"
    seen, wanted = (f"{head}{code}  # é" for code in ("é, n = 1, 80", "import os\né, n = 1, 90"))
    (path := tmp_path / "train.py").write_bytes(seen.replace("\n", ending).encode(encoding))
    draft = changed(Draft(()), path, seen, (2, 10, 2, 12, "90"), (2, 0, 2, 0, "import os\n"))
    assert draft.contents() == {str(path): wanted.replace("\n", ending).encode(encoding)}
    assert Edit("train.py", 2, 10, 2, 12, "90") in draft.edits()
    assert draft.in_original(Location("train.py", 3)) == Location("train.py", 2)


@pytest.mark.parametrize("indent", [1, None])
@pytest.mark.parametrize("as_lines", [True, False])
def test_a_notebook_keeps_its_layout(indent, as_lines, tmp_path):
    def notebook(code):
        source = code.splitlines(keepends=True) if as_lines else code
        text = {"cell_type": "markdown", "source": ["n = 80"]}
        content = {"cells": [text, {"cell_type": "code", "source": source}]}
        return json.dumps(content, indent=indent, ensure_ascii=False).encode()

    (path := tmp_path / "a.ipynb").write_bytes(notebook('%time print("é")\nn = 80'))
    seen = f'{cells.heading(2)}\nprint("é")\nn = 80\n'
    draft = changed(Draft(()), path, seen, (3, 4, 3, 6, '90\nm = "x"'))
    assert draft.contents() == {str(path): notebook('%time print("é")\nn = 90\nm = "x"')}
    assert list(draft.edits()) == [Edit("a.ipynb", 2, 4, 2, 6, '90\nm = "x"', 2)]
    (whole,), rows = draft.file_edits(), path.read_bytes().decode().split("\n")
    above, below = rows[: whole.line], rows[whole.end_line - 1 :]
    above[-1] = above[-1][: whole.column] + whole.text + below.pop(0)[whole.end_column :]
    assert "\n".join(above + below).encode() == draft.contents()[str(path)]
    with pytest.raises(NotEditable, match="plain Python"):
        changed(Draft(()), path, seen, (2, 0, 2, 5, "len"))


def test_files_that_are_not_the_users_own_are_refused(tmp_path):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "layer.py").write_text("n = 1")
    (tmp_path / "train.py").write_text("n = 2")
    reasons = {
        "site-packages/layer.py": "installed",
        "made.yaml": "makes it",
        "train.py": "changed",
    }
    for name, reason in reasons.items():
        with pytest.raises(NotEditable, match=reason):
            changed(Draft(()), tmp_path / name, "n = 1", (1, 4, 1, 5, "3"))
    with pytest.raises(NotEditable, match="encoding"):
        Document("a.yaml", b"n: 1\n\n\xff")


LINES = st.lists(st.sampled_from([b"a", b"\xe9", b"\n", b"\r\n", b"\r", b"--- a"]), min_size=1)


@settings(QUICK, max_examples=25)
@given(st.sampled_from(["a.py", "my file.py", 'é"\\.py']), LINES.map(b"".join), LINES.map(b"".join))
@example("a.py", b"a\r\nb", b"a\r\nc")
def test_git_applies_the_diff_in_a_folder_of_a_repository(tmp_path_factory, name, old, new):
    top = tmp_path_factory.mktemp("repository")
    subprocess.run(["git", "init", "-q"], cwd=top, check=True)
    (folder := top / "project").mkdir()
    (folder / name).write_bytes(old)
    if patch := diff.unified(name, old, new):
        subprocess.run(["git", "apply", "--whitespace=nowarn"], input=patch, cwd=folder, check=True)
    assert (folder / name).read_bytes() == new


@pytest.fixture
def two_files(tmp_path):
    old = {str(tmp_path / name): b"old" for name in ("a.py", "b.yaml")}
    for path in old:
        with open(path, "wb") as file:
            file.write(b"old")
        os.chmod(path, 0o750)
    return old, dict.fromkeys(old, b"new")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_write_keeps_the_mode_and_outdates_bytecode(two_files, tmp_path):
    before = (tmp_path / "a.py").stat()
    saving.save(*two_files)
    after = (tmp_path / "a.py").stat()
    assert contents(tmp_path) == {"a.py": b"new", "b.yaml": b"new"}
    assert after.st_mode == before.st_mode
    assert int(after.st_mtime) != int(before.st_mtime)


def test_nothing_is_written_if_one_file_changed_meanwhile(two_files, tmp_path):
    (tmp_path / "b.yaml").write_bytes(b"theirs")
    with pytest.raises(saving.NotSaved, match=r"b\.yaml: it has changed.*no file was changed"):
        saving.save(*two_files)
    assert contents(tmp_path) == {"a.py": b"old", "b.yaml": b"theirs"}


def test_a_failed_rename_undoes_those_before_it(two_files, tmp_path, monkeypatch):
    def replace(source, target, real=os.replace):
        if target.endswith("b.yaml"):
            raise OSError(16, "Device or resource busy")
        real(source, target)

    monkeypatch.setattr(os, "replace", replace)
    with pytest.raises(saving.NotSaved, match="busy; no file was changed"):
        saving.save(*two_files)
    assert contents(tmp_path) == {"a.py": b"old", "b.yaml": b"old"}


@pytest.mark.parametrize(
    ("args", "flag", "wanted"),
    [
        ("--n 1 --m 1 --n 2", "--n", "--n 1 --m 1 --n 8"),
        ("--n=1", "--n", "--n=8"),
        ("--number 1", "--n", "--number 1 --n 8"),
        ("+model.n=1 n=1", "model.n", "+model.n=8 n=1"),
        ("a=1", "model.n", "a=1 model.n=8"),
        ("-- file", "--n", "--n 8 -- file"),
    ],
)
def test_a_flag_changes_where_it_counts(args, flag, wanted):
    assert with_flag(args.split(), flag, "8") == tuple(wanted.split())


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("python a.py \\\n  --n 12 --nn 3", "python a.py \\\n  --n 8 --nn 3"),
        ("# --n 1\npython a.py --n='2'", "# --n 1\npython a.py --n='8'"),
        ('export N=3\nMN=3\npython a.py --n "${N}"', 'export N=8\nMN=3\npython a.py --n "${N}"'),
        ("python a.py --n 1\npython a.py --n 2", None),
        ("python a.py --n 1.5", None),
        ("for N in 1 2; do python a.py --n $N; done", None),
    ],
)
def test_a_flag_changes_in_a_shell_script_only_if_it_has_one_value(text, wanted):
    splice = in_shell_script(text, "--n", "8")
    assert (splice and spliced(text, [splice])) == wanted


def test_moving_the_channels_does_not_swap_the_sides_of_a_square():
    assert order_between((8, 24, 24, 3), (8, 3, 24, 24)) == (0, 3, 1, 2)
    assert order_between((8, 3, 24, 24), (8, 24, 24, 3)) == (0, 2, 3, 1)
