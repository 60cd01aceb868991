"""Numbers in settings files, against each format's own loader and on hostile text."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from dryfit.source.config_files import entries_of

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)
KEYS = st.sampled_from(["size", "head", "num_classes", "crop"])
NUMBERS = st.integers(0, 999) | st.sampled_from([0.5, 2.25])
LEAVES = NUMBERS | st.lists(NUMBERS, min_size=1, max_size=3) | st.sampled_from(["size: 3", "7"])
TREES = st.dictionaries(KEYS, st.recursive(LEAVES, lambda inner: st.dictionaries(KEYS, inner)))
PIECES = [
    "a: ",
    "- ",
    "1",
    "[",
    "]",
    "{",
    "}",
    "&x ",
    "*x",
    "!t ",
    "? ",
    "\n",
    "  ",
    '"',
    "\\U",
    "\0",
]


WRITERS = {
    "block.yaml": lambda tree: yaml.safe_dump(tree, sort_keys=False),
    "flow.yaml": lambda tree: yaml.safe_dump(tree, default_flow_style=True, sort_keys=False),
    "comments.yaml": lambda tree: yaml.safe_dump(tree).replace("\n", "  # was: 3\r\n"),
    "line.json": json.dumps,
    "tabs.json": lambda tree: json.dumps(tree, indent="\t"),
    "a.toml": lambda tree: "\n".join(f"{key} = {in_toml(value)}" for key, value in tree.items()),
}


def found(text, file="a.yaml"):
    entries = entries_of(file, text)
    return [(".".join(map(str, path)), value, span.line) for path, value, span in entries]


def in_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {in_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)


def numbers_in(tree, path=()):
    if isinstance(tree, (dict, list)):
        for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from numbers_in(value, (*path, key))
    elif type(tree) is int:
        yield path, tree


@seeded
@given(TREES, st.sampled_from(list(WRITERS)))
def test_every_number_is_found_with_its_path_and_span(tree, file):
    text = WRITERS[file](tree)
    entries = entries_of(file, text)
    assert {path: value for path, value, _ in entries} == dict(numbers_in(tree))
    for _, value, span in entries:
        assert text.split("\n")[span.line - 1][span.column : span.end_column] == str(value)


def test_the_sections_of_an_ini_file():
    text = "[head]\nsize = 3 ; classes\n[batch]\nsize: 4\nname = a1"
    assert found(text, "a.ini") == [("head.size", 3, 2), ("batch.size", 4, 4)]


@seeded
@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_broken_text_gives_only_lines_that_exist(text):
    assert all(1 <= line <= text.count("\n") + 1 for _, _, line in found(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a: &n 3\nb: *n", [("a", 3, 1), ("b", 3, 1)]),
        ("a: &base {n: 3}\nb:\n  <<: *base", [("a.n", 3, 1), ("b.n", 3, 1)]),
        ("a: &base {n: 3}\nb:\n  <<: *base\n  n: 4", [("a.n", 3, 1), ("b.n", 4, 4)]),
        ("a: &loop [*loop]\nmodel.head-size: 2", [("model.head_size", 2, 2)]),
        ("a: !!python/tuple [1, 2]\nb: !ref 4", [("a.0", 1, 1), ("a.1", 2, 1)]),
        ("a: ${data.width}", [("a", ("data", "width"), 1)]),
        ("a: !!python/object/apply:sys.exit {}\nb: 1", [("b", 1, 2)]),
        ("{% if big %}\nsize: 3\n{% endif %}", [("size", 3, 2)]),
        ('a: "\u2028"\nb: 1', [("b", 1, 2)]),
        ("n: 1\ndeep: " + "- " * 5000, [("n", 1, 1)]),
        ("n: 1\ndeep:\n" + "- " * 5000, [("n", 1, 1)]),
    ],
    ids=range(11),
)
def test_anchors_tags_and_templates(text, expected):
    assert found(text) == expected


def test_an_alias_bomb_is_not_expanded():
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]" for n in range(1, 40)]
    assert found("\n".join(["l0: &l0 {n: 1}", *levels]))[0] == ("l0.n", 1, 1)
