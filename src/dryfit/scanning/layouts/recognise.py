"""Put the pairs, manifests and class folders together, and say what was recognised."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from dryfit.evidence.survey import Mention, Pairing, Survey, name_of
from dryfit.formats.readers import stem_of
from dryfit.formats.roles import names_content, words_in
from dryfit.scanning.layouts import partners
from dryfit.scanning.layouts.folders import ANY
from dryfit.scanning.layouts.grouping import FileGroup
from dryfit.scanning.layouts.manifests import Manifests
from dryfit.scanning.layouts.partners import Match
from dryfit.wording import counted

_IN_CLASS_FOLDERS = ("image", "audio", "npy", "npz")
_CLASS_WORDS = frozenset("class cls category label digit c n".split())
_SHOWN_CLASSES = 4


def survey_of(groups: Sequence[FileGroup], matches: Sequence[Match], named: Manifests) -> Survey:
    survey = Survey(list(groups), list(named.pairings), [], [], list(named.gaps))
    in_manifests = {group for pairing in named.pairings for group in pairing.targets}
    for match in matches:
        if in_manifests.isdisjoint(match.targets):
            pairing = partners.pairing_of(match, _needs_target(match, groups))
            survey.pairings.append(pairing)
            survey.layouts.append(
                f"{_layout(match)}: {name_of(match.targets)} with {name_of(match.inputs)}, "
                f"{counted(len(pairing.left.files), 'pair')} "
                f"{match.way.words}{_left_over(pairing)}"
            )
    survey.layouts += named.layouts
    survey.mentions = _unexplained(named.mentions, survey)
    paired = {group for each in survey.pairings for group in (*each.inputs, *each.targets)}
    for group in groups:
        if group not in paired and group not in named.named and (classes := _classes(group)):
            group.class_folders = classes
            more = ", ..." * (len(classes) > _SHOWN_CLASSES)
            shown = ", ".join(classes[:_SHOWN_CLASSES]) + more
            survey.layouts.append(f"class folders: {len(classes):,} for {group.name} ({shown})")
        elif group.part == "aside":
            survey.gaps.append(f"the shapes of {group.name}, which seem to be illustrations")
        elif group not in paired and group.part in ("mask", "annotation"):
            if group.module != "npy" or len(group.files) > 1:
                survey.gaps.append(f"the pairing of {group.name}: no inputs with like names")
        elif len(group.containers) == len(group.files) and not named.followed & set(group.files):
            survey.layouts += _text_layout(group)
    survey.layouts = list(dict.fromkeys(survey.layouts))
    return survey


def _text_layout(group: FileGroup) -> list[str]:
    chats = {a.key for item in group.counts for a in item.arrays if a.kind == "conversation"}
    measured = {key for holder in group.containers.values() for key in holder.lengths}
    keys = sorted(chats or filter(names_content, measured))
    layout, shown = "conversations" if chats else "text", ", ".join(f"`{key}`" for key in keys)
    return [f"{layout}: {shown} in {group.name}"] if keys else []


def _left_over(pairing: Pairing) -> str:
    """Say how many files have no partner, whether or not they need one."""
    text = ""
    for noun, groups, side in (
        ("input", pairing.inputs, pairing.left),
        ("target", pairing.targets, pairing.right),
    ):
        if count := sum(len(group.files) for group in groups) - len(set(side.files)):
            text += f"; {count:,} {noun}{'s have' if count > 1 else ' has'} no partner"
    return text


def _layout(match: Match) -> str:
    inputs, targets = match.inputs[0], match.targets[0]
    if targets.module in ("yolo", "voc"):
        return "YOLO" if targets.module == "yolo" else "Pascal VOC"
    kind = {"mask": "masks" if targets.module != "npy" else "labels", "target": "targets"}
    where = "side by side" if inputs.pattern == targets.pattern else "in parallel folders"
    return f"{kind.get(targets.part, 'annotations')} {where}"


def _needs_target(match: Match, groups: Sequence[FileGroup]) -> Callable[[str], bool] | None:
    targets = match.targets[0]
    if targets.module == "yolo":
        return lambda _: False  # an image with no label file is background
    top = targets.files[0].rpartition("/Segmentation")[0]
    lists = f"{top}/ImageSets/Segmentation/".lstrip("" if top else "/")
    if "Segmentation" not in targets.name:
        return None
    listed = {
        name
        for group in groups
        for path, reading in group.containers.items()
        if group.module == "table" and path.startswith(lists)
        if stem_of(path) in ("train", "val", "trainval")
        for column in reading.columns
        for name in column.paths
    }
    return (lambda path: stem_of(path) in listed) if listed else None  # VOC masks only these


def _unexplained(mentions: Sequence[Mention], survey: Survey) -> list[Mention]:
    """Drop a list's mention of a missing image if that image's label is already reported."""
    lone = {stem_of(path) for pairing in survey.pairings for path in pairing.lone_targets}
    return [
        each
        for each in mentions
        if each.found or not each.file.lower().endswith(".txt") or stem_of(each.wanted) not in lone
    ]


def _classes(group: FileGroup) -> tuple[str, ...]:
    is_sample = group.part == "input" and group.module in _IN_CLASS_FOLDERS
    if not is_sample or group.pattern.parts.count(ANY) != 1 or group.pattern.parts[-1] != ANY:
        return ()
    folders = {path.rpartition("/")[0] for path in group.files}
    names = sorted(folder.rpartition("/")[2] for folder in folders)
    are_ids = any(character.isdigit() for name in names for character in name)
    if len(folders) < 2 or (are_ids and len(group.files) < 2 * len(folders)):
        return ()
    spellings = {words_in(name) for name in names}
    are_cases = len(spellings) == 1 and not _CLASS_WORDS.issuperset(*spellings)
    return () if are_cases else tuple(names)  # patient_01 and video_01 are no classes
