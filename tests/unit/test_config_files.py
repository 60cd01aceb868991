"""Numbers in YAML files, against PyYAML's own loader and on hostile text."""

import ast

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from dryfit.source.config_files import entries_of

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)
KEYS = st.sampled_from(["size", "head", "num_classes", "crop"])
NUMBERS = st.integers(-9, 999) | st.sampled_from([0.5, 2.25])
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


def found(text):
    entries = entries_of("a.yaml", text)
    return [(key, ast.literal_eval(node), node.lineno) for key, node in entries]


def numbers_in(tree):
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from numbers_in(value)
        elif not isinstance(value, str):
            yield key, value


@seeded
@given(st.lists(TREES, max_size=2), st.sampled_from([True, False, None]))
def test_every_number_is_found_on_its_line(documents, flow):
    text = yaml.safe_dump_all(documents, default_flow_style=flow, sort_keys=False)
    expected = [pair for tree in yaml.safe_load_all(text) for pair in numbers_in(tree)]
    assert [(key, value) for key, value, _ in found(text)] == expected
    for key, node in entries_of("a.yaml", text):
        assert f"{key}:" in text.split("\n")[node.lineno - 1]
        for number in getattr(node, "elts", [node]):
            assert str(number.value) in text.split("\n")[number.lineno - 1]


@seeded
@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_broken_text_gives_only_lines_that_exist(text):
    assert all(1 <= line <= text.count("\n") + 1 for _, _, line in found(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a: &n 3\nb: *n", [("a", 3, 1), ("b", 3, 1)]),
        ("a: &base {n: 3}\nb:\n  <<: *base", [("n", 3, 1)]),
        ("a: &loop [*loop]\nmodel.head-size: 2", [("head_size", 2, 2)]),
        ("a: !!python/tuple [1, 2]\nb: !ref 4", [("a", [1, 2], 1)]),
        ("a: !!python/object/apply:sys.exit {}\nb: 1", [("b", 1, 2)]),
        ("{% if big %}\nsize: 3\n{% endif %}", [("size", 3, 2)]),
        ('a: "\u2028"\nb: 1', [("b", 1, 2)]),
        ("n: 1\ndeep: " + "- " * 5000, [("n", 1, 1)]),
        ("n: 1\ndeep:\n" + "- " * 5000, [("n", 1, 1)]),
    ],
    ids=range(9),
)
def test_anchors_tags_and_templates(text, expected):
    assert found(text) == expected


def test_an_alias_bomb_is_not_expanded():
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]" for n in range(1, 40)]
    assert found("\n".join(["l0: &l0 {n: 1}", *levels])) == [("n", 1, 1)]
