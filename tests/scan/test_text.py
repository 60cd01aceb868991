"""Text and chat data sets, in each format that they are saved in."""

import csv
import gzip
import io
import json
import random

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from scan.support import EMPTY, NON_FINITE, ODD, RANGE, UNPAIRED, UNREADABLE, cut, scan, write

from dryfit.formats.readers import json_file

TYPED = ["train.jsonl", "train.json", "train.jsonl.gz"]
NESTED = ["train.jsonl", "train.json", "train.parquet", "train.arrow"]


def save(name, rows):
    keys = list(dict.fromkeys(key for row in rows for key in row))
    if name.endswith((".parquet", ".arrow")):
        table = pa.table({key: [row.get(key) for row in rows] for key in keys})
        if name.endswith(".arrow"):
            pyarrow.feather.write_feather(table, write(name, b""), chunksize=70)
        else:
            pq.write_table(table, write(name, b""), row_group_size=70)
        return name
    if name.endswith("sv"):
        stream = io.StringIO()
        writer = csv.DictWriter(stream, keys, delimiter="," if name.endswith("csv") else "\t")
        writer.writeheader()
        writer.writerows(rows)
        return write(name, stream.getvalue())
    text = json.dumps(rows) if name.endswith(".json") else "\n".join(map(json.dumps, rows))
    return write(name, gzip.compress(text.encode()) if name.endswith(".gz") else text)


def assert_records(name, rows, expected, **options):
    scanned = scan(save(name, rows), **options)
    scanned.assert_flags({cause: [f"{name}#{n}" for n in at] for cause, at in expected.items()})
    return scanned


def prose(chance):
    """Its length has a long tail, and it has all that troubles a table."""
    words = ["the", "film,", "was", '"good"', "and;", "slow\n", "#", "été", "total", "a.jpg", "12"]
    return " ".join(chance.choices(words, k=2 + int(chance.lognormvariate(3, 1.2))))


def reviews(count=200):
    chance = random.Random(0)
    return [
        {"id": f"r{n}", "text": prose(chance), "label": n % 3, "stars": n % 5 if n % 60 else None}
        | {"title": "" if n % 30 == 0 else "A title that is long enough to be prose"}
        | ({"source": "web"} if n % 50 else {})
        | ({"flagged": True} if n % 40 == 0 else {})
        for n in range(count)
    ]


@pytest.mark.parametrize("name", [*TYPED, "train.csv", "train.tsv", "train.parquet", "train.arrow"])
def test_texts_with_labels(name):
    rows = reviews()
    healthy = assert_records(name, rows, {}, classes=3)
    assert healthy.report.coverage.samples == 200
    assert healthy.report.layouts == (f"text: `text` in {name}",)
    assert {d.name: d.class_ids for d in healthy.report.data}[f"{name}#label"] == (0, 1, 2)
    assert "`stars`" in " ".join(healthy.report.coverage.not_covered)

    rows[0]["text"], rows[71]["text"] = "", " \n"
    rows[5]["label"] = None
    rows[90]["label"] = 3
    rows[150]["text"] = "word " * 200_000
    scanned = assert_records(name, rows, {EMPTY: [0, 71], ODD: [5, 150], RANGE: [90]}, classes=3)
    assert "`label` is null" in scanned.prose


@pytest.mark.parametrize("name", TYPED)
def test_missing_keys_and_other_types(name):
    rows = reviews()
    del rows[1]["text"]
    rows[2]["txt"] = rows[2].pop("text")
    for number, value in enumerate([None, 7, ["a", "b"], {"en": "a"}, float("nan")], start=3):
        rows[number]["text"] = value
    rows[8]["label"], rows[9]["label"], rows[10]["label"] = "1", [1], float("nan")
    rows[11] = {}
    rows[12]["id"] = 12  # no model reads it
    scanned = assert_records(name, rows, {ODD: [*range(1, 10), 11], NON_FINITE: [10]})
    details = {each.record: each.detail for f in scanned.report.findings for each in f.samples}
    assert [details[number] for number in "3468"] == [
        "`text` is null",
        "`text` is a number",
        "`text` is an object",
        "`label` is text",
    ]


def test_a_cell_of_a_table_has_the_type_of_its_column():
    rows = [{"question": f"Why {n}?", "target": "So.", "label": n % 2} for n in range(40)]
    rows[3]["question"], rows[4]["target"], rows[5]["question"] = "1984", "42", "# why"
    rows[6]["question"], rows[30]["label"] = "Total", "yes"
    assert_records("train.csv", rows, {ODD: [30]})


def test_a_table_of_one_column_or_with_a_header_in_other_words():
    assert_records(
        "a.csv", [{"text": "" if n == 4 else "so, it is"} for n in range(20)], {EMPTY: [4]}
    )
    sentence = "Dieser Satz ist lang genug, um als Prosa zu gelten."
    rows = [{"Frage": sentence, "Antwort": "" if n == 7 else sentence} for n in range(20)]
    assert_records("b.csv", rows, {EMPTY: [7]})


def test_a_table_written_with_no_quoting():
    lines = [
        "sentence\tlabel",
        'he said " no "\t0',
        *(["fine\t1"] * 9),
        '" so it begins\t5',
        "end\t0",
    ]
    scan(write("train.tsv", "\n".join(lines)), classes=2).assert_flags({RANGE: ["train.tsv#10"]})


def test_instructions_need_no_input_and_questions_no_answers():
    rows = [
        {"instruction": "Do it", "input": "this" if n % 20 else "", "output": "Done"}
        | {"answers": {"text": ["a"] * (n % 10 > 0), "answer_start": [3] * (n % 10 > 0)}}
        for n in range(60)
    ]
    assert_records("train.json", rows, {})
    rows[9]["output"] = ""
    assert_records("train.json", rows, {EMPTY: [9]})


@pytest.mark.parametrize(
    ("key", "beside", "is_needed"),
    [
        ("context", "question", True),
        ("context", "instruction", False),
        ("comment_text", "label", True),
        ("comment", "text", False),
        ("description", "image", False),
        ("source", "target", True),
        ("source", "text", False),
        ("category", "text", True),
        ("category", "label", False),
        ("category", "response", False),
        ("abstract", "title", True),
    ],
)
def test_whether_a_key_is_needed_may_depend_on_another(key, beside, is_needed):
    rows = [{key: None if n == 7 else "A sentence of some length", beside: "a"} for n in range(40)]
    assert_records("train.jsonl", rows, {ODD: [7]} if is_needed else {})


@pytest.mark.parametrize("name", ["train.jsonl", "train.parquet"])
def test_inner_lists_that_differ_by_nature(name):
    rows = [{"x": [[1] * (3 + at) for at in range(1 + n % 12)]} for n in range(48)]
    assert_records(name, rows, {})


def test_a_question_with_a_choice_too_few():
    rows = [{"question": "Why?", "choices": ["a"] * 4, "aliases": ["a"] * 4} for _ in range(50)]
    rows[4]["choices"].pop()
    rows[5]["aliases"].pop()
    assert_records("train.jsonl", rows, {ODD: [4]})


def test_each_split_and_each_table_has_its_own_keys_and_shards_do_not():
    rows = reviews(100)
    save("data/train-0.jsonl", rows)
    save("data/test-0.jsonl", [{"text": row["text"], "label": None} for row in rows[:9]])
    save("data/prompts_v2.jsonl", [{"prompt": "Go on"}] * 3)
    scan().assert_healthy()
    save("data/train-1.jsonl", [{"sentence": "So", "label": 1}] * 2)
    scan().assert_flags({ODD: ["data/train-1.jsonl#0", "data/train-1.jsonl#1"]})


@pytest.mark.parametrize("streamed_from", [0, 1 << 20])
def test_records_under_a_key(streamed_from, monkeypatch):
    monkeypatch.setattr(json_file, "_STREAMED_FROM", streamed_from)
    rows = reviews(30)
    rows[4]["text"] = None
    scan(write("a.json", {"version": 1, "data": rows})).assert_flags({ODD: ["a.json#4"]})


@pytest.mark.parametrize("name", NESTED)
def test_tokens_tags_and_vectors(name):
    rows = [
        {"tokens": ["a"] * (3 + n % 17), "tags": ["O"] * (3 + n % 17), "embedding": [0.5] * 6}
        | {"grid": [[1, 2, 3]] * (1 + n % 4), "paragraphs": [[1] * (1 + n % 5), [2] * (1 + n % 3)]}
        for n in range(100)
    ]
    assert_records(name, rows, {}, decode=True)
    rows[1]["tags"].pop()
    rows[2]["tokens"] = []
    rows[3]["tokens"][1] = None
    rows[4]["embedding"].pop()
    rows[5]["embedding"][2] = float("inf")
    rows[6]["grid"] = [[1, 2, 3], [1, 2]]
    rows[7]["tags"] = None
    rows[80] |= {"tokens": ["a"] * 9000, "tags": ["O"] * 9000}
    expected = {UNPAIRED: [1], EMPTY: [2], ODD: [3, 4, 6, 7, 80], NON_FINITE: [5]}
    assert_records(name, rows, expected, decode=True)


def chats(count=100):
    def turn(role, content="Some words", **more):
        return {"role": role, "content": content, **more}

    rows = []
    for n in range(count):
        turns = [turn("system", "")] * (n % 25 == 0)
        for _ in range(1 + n % 3):
            turns += [turn("user"), turn("assistant")]
        if n % 40 == 39:
            turns[-1:-1] = [turn("assistant", None, tool_calls=[{"name": "f"}]), turn("tool", "")]
        rows.append({"messages": turns} | ({"tools": ["f"]} if n % 40 == 39 else {}))
    return rows


@pytest.mark.parametrize("name", NESTED)
def test_conversations(name):
    rows = chats()
    assert "4 roles: assistant, system, tool, user" in assert_records(name, rows, {}).prose

    rows[1]["messages"][0]["content"] = None
    del rows[2]["messages"][1]["content"]
    del rows[3]["messages"][0]["role"]
    rows[4]["messages"][1]["role"] = "asistant"
    rows[5]["messages"][0]["role"] = "human"
    del rows[6]["messages"][1:]
    rows[7]["messages"].pop()
    rows[8]["messages"] = None
    rows[9]["messages"] = []
    rows[10]["messages"][1]["content"] = " "
    rows[90]["messages"][0]["content"] = "word " * 50_000
    scanned = assert_records(name, rows, {ODD: [*range(1, 9), 90], EMPTY: [9, 10]})
    assert "role 'asistant'" in scanned.prose
    assert "`messages[0].content` is null" in scanned.prose


def test_other_kinds_of_conversation():
    def said(*speakers):
        return [{"from": speaker, "value": "Some words"} for speaker in speakers]

    parts = [{"type": "image"}, {"type": "text", "text": "What is it?"}]
    rows = [
        {
            "conversations": said("human", "gpt" if n % 20 else "function_call"),
            "prompt": [{"role": "user", "content": "Why?" if n % 15 else parts}],
            "dialog": said("Ann", f"Guest {n}"),
            "cast": [{"role": "director", "text": None}],
        }
        for n in range(40)
    ]
    assert_records("train.jsonl", rows, {})
    rows[3]["conversations"] = said("human")
    rows[4]["prompt"][0]["content"] = [{"type": "text", "text": ""}]
    scanned = assert_records("train.jsonl", rows, {ODD: [3], EMPTY: [4]})
    assert "the values of `cast` in train.jsonl" in scanned.report.coverage.not_covered


@pytest.mark.parametrize("seed", range(8))
def test_a_long_tail_is_no_fault(seed):
    chance = random.Random(seed)
    rows = [{"text": "a" * int(chance.lognormvariate(5, 1.5) + 1)} for _ in range(500)]
    assert_records("train.jsonl", rows, {})


@pytest.mark.slow
def test_a_folder_saved_by_datasets():
    import datasets

    rows = [chat | row for chat, row in zip(chats(), reviews(100), strict=True)]
    rows = [{key: row[key] for key in ("messages", "text", "label")} for row in rows]

    def saved(folder):
        table = datasets.Dataset.from_list(rows)
        table = table.cast_column("label", datasets.ClassLabel(names=["a", "b", "c"]))
        splits = datasets.DatasetDict(train=table, test=table.select(range(10)))
        splits.save_to_disk(folder, num_shards={"train": 2, "test": 1})
        return scan(folder)

    saved("sound")
    datasets.load_from_disk("sound")["train"].shuffle(seed=0)  # leaves a cache file
    healthy = scan("sound")
    healthy.assert_healthy()
    assert healthy.report.coverage.samples == 110
    assert "knows no samples" not in healthy.prose

    rows[20]["text"], rows[53]["text"] = None, ""
    rows[54]["messages"][0]["role"] = "usr"
    shard = "broken/train/data-0000{}-of-00002.arrow".format
    expected = {ODD: [f"{shard(0)}#20", f"{shard(1)}#4"], EMPTY: [f"{shard(1)}#3"]}
    saved("broken").assert_flags(expected)
    scan(cut(shard(0))).assert_flags({UNREADABLE: [shard(0)]})
