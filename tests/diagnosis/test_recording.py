"""The recordings themselves: none names a machine, and an outdated one is refused."""

import dataclasses
import lzma
import re
from pathlib import Path

import pytest
from recording.replay import OutdatedJournal, replay
from recording.store import Recording, digest

HERE = Path(__file__).parent
RECORDINGS = sorted(HERE.glob("recordings/*/*.json.xz"))
SNAPSHOTS = sorted(HERE.glob("snapshots/*/*.txt"))


def names(paths):
    return {f"{p.parent.name}/{re.sub(r'[.](json.xz|txt)$', '', p.name)}" for p in paths}


def test_recordings_and_snapshots_come_in_pairs_and_live_programs_exist():
    live = {line for line in (HERE / "live.txt").read_text().splitlines() if line[:1] != "#"}
    assert live < names(RECORDINGS) == names(SNAPSHOTS)


def test_no_file_holds_a_path_of_the_machine_that_made_it():
    texts = {path: lzma.decompress(path.read_bytes()) for path in RECORDINGS}
    texts |= {path: path.read_bytes() for path in SNAPSHOTS}
    absolute = re.compile(rb"(?<![\w.}])/(?:tmp|root|home|Users|usr|opt|var|work)/[\w/.-]*")
    assert [
        (p.name, found[0]) for p, text in texts.items() if (found := absolute.search(text))
    ] == []


def test_a_change_to_any_file_of_a_program_is_noticed(tmp_path):
    (tmp_path / "conf").mkdir()
    digests = []
    for name, text in [("train.py", "1"), ("train.py", "2"), ("conf/a.yaml", "")]:
        (tmp_path / name).write_text(text)
        digests.append(digest(tmp_path))
    assert len(set(digests)) == 3


def test_a_field_that_has_moved_is_noticed_and_a_new_last_one_passes():
    recording = Recording.load(RECORDINGS[0])
    fields = recording.fields["Progress"]
    for stored, changed in [(fields[:-1], []), (fields[1:], ["Progress"])]:
        assert (
            dataclasses.replace(recording, fields={"Progress": stored}).changed_classes() == changed
        )


def test_a_line_that_cannot_be_read_is_not_skipped():
    recording = Recording.load(RECORDINGS[0])
    recording.attempts[0].journals["main"].append('Gone\t[["Gone"]]')
    with pytest.raises(OutdatedJournal, match="Gone"):
        replay(recording)
