"""Errors that particular items cause in a script's own loops. These need no framework."""

import json

import pytest
from running import check

BAD = (17, 40, 83)
HEADER = """
import csv, json, random
IDS = {"ham": 0, "spam": 1}
"""
BLAMED = {
    "shuffled lines": """
rows = [json.loads(line) for line in open("notes.jsonl")]
random.shuffle(rows)
labels = [IDS[row["tag"]] for row in rows]
""",
    "a reader in a generator": """
def labels():
    with open("notes.csv") as file:
        reader = csv.DictReader(file)
        for row in reader:
            yield IDS[row["tag"]]
print(sum(labels()))
""",
}
BLAMELESS = {
    "names of settings": """
sizes = {f"layer{n}": n for n in range(50) if n != 30}
for name in [f"layer{n}" for n in range(50)]:
    sizes[name]
""",
    "a state that runs out": """
room = list(range(90))
for line in open("notes.jsonl"):
    room.pop()
""",
    "chance": """
for line in open("notes.jsonl"):
    if random.random() < 0.1:
        IDS["eggs"]
""",
}


@pytest.fixture
def folder(tmp_path):
    tags = ["Spam" if n in BAD else ("ham", "spam")[n % 2] for n in range(100)]
    rows = [{"text": f"note {n}", "tag": tag} for n, tag in enumerate(tags)]
    (tmp_path / "notes.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    (tmp_path / "notes.csv").write_text(
        "text,tag\n" + "".join(f"{row['text']},{row['tag']}\n" for row in rows)
    )
    return tmp_path


@pytest.mark.parametrize("name", BLAMED)
def test_each_offender_is_named_by_its_line(name, folder):
    result = check(folder, HEADER + BLAMED[name])
    assert (result.finding["cause"], result.finding["samples_complete"]) == ("sample-error", True)
    first = 2 if "csv" in result.files[0] else 1
    assert {(s["record"], s["detail"]) for s in result.finding["samples"]} == {
        (str(n), f"line {n + first}: `row['tag']` is 'Spam'") for n in BAD
    }
    assert "one of 'ham', 'spam'" in result.text
    assert result.report["error"] is None


@pytest.mark.parametrize("name", BLAMELESS)
def test_a_failure_that_no_item_explains_is_inconclusive(name, folder):
    result = check(folder, HEADER + BLAMELESS[name])
    assert (result.report["verdict"], result.report["findings"]) == ("inconclusive", [])
    error = result.report["error"]
    assert error["type"] in ("KeyError", "IndexError") and error["message"]
    assert error["at"]["line"] == len(result.source.splitlines())


def test_a_size_check_is_a_shape_fault_whatever_it_says(tmp_path):
    result = check(
        tmp_path,
        """
        import numpy as np
        def encode(ids, most=33):
            n = ids.shape[1]
            assert n <= most
        encode(np.ones((4, 65)))
        """,
    )
    assert "65" in result.text and "33" in result.text
