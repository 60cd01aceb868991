"""What a data set states of its labels: YOLO's data.yaml, nnU-Net's dataset.json."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from dryfit.evidence.survey import Keypoints, Limit
from dryfit.formats.byte_sources import HEAD_BYTES, Blob, RemoteFile, is_url
from dryfit.formats.readers import text
from dryfit.scanning.layouts.grouping import FileGroup

_LARGEST = 1024 * HEAD_BYTES
_LISTS_OF_NAMES = ("classes.txt", "classes.names", "obj.names")
_STATEMENTS = (".yaml", ".yml", "dataset.json", *_LISTS_OF_NAMES)


class _Stated(NamedTuple):
    classes: int | None = None
    keypoints: tuple[int, int] | None = None


_Parser = Callable[[str], _Stated]


def set_limits(
    groups: Sequence[FileGroup], classes: int | None, unopenable: Collection[str]
) -> list[str]:
    """Give each group the tighter of `classes` and what a file above it states. Returns gaps."""
    given = Limit(classes, f"--classes {classes}") if classes else None
    small = [g for g in groups if g.is_paperwork or len(g.files) <= 32]
    paths = [path for group in small for path in group.files if path not in unopenable]
    paths = [path for path in paths if path.lower().endswith(_STATEMENTS)]
    gaps: list[str] = []
    stated: dict[str, _Stated] = {}
    for group in groups:
        group.limit = given
        if group.role != "label":
            continue
        for path, parse in _statements(group, paths):
            if path not in stated:
                stated[path] = _read(path, parse, gaps)
            count, shape = stated[path]
            if shape:
                group.keypoints = Keypoints(*shape, path)
            if count:
                if classes is None or count < classes:
                    group.limit = Limit(count, path)
                break
    return gaps


def _statements(group: FileGroup, paths: list[str]) -> list[tuple[str, _Parser]]:
    """Files in the folders above a group, with data.yaml and the nearest first."""
    found: list[tuple[int, int, str, _Parser]] = []
    for path in paths:
        folder, slash, name = path.rpartition("/")
        if not group.files[0].startswith(folder + slash):
            continue
        name = name.lower()
        if group.module == "yolo" and name.endswith((".yaml", ".yml")):
            found.append((-len(folder), not name.startswith("data"), path, _in_yaml))
        elif group.module == "yolo" and name in _LISTS_OF_NAMES:
            found.append((1, -len(folder), path, _in_list))
        elif group.part == "mask" and name == "dataset.json":
            found.append((-len(folder), 0, path, _in_nnunet))
    return [(path, parse) for *_, path, parse in sorted(found, key=lambda each: each[:3])]


def _read(path: str, parse: _Parser, gaps: list[str]) -> _Stated:
    try:
        if is_url(path):
            data = RemoteFile(path).read_at(0, _LARGEST)
        else:
            with open(path, "rb") as file:
                data = file.read(_LARGEST)
        return parse(text.whole(Blob(data)))
    except Exception as error:  # a parser's own errors, and the store's
        said = " ".join(str(error).split())[:120]
        gaps.append(f"the classes that {path} may state: it cannot be read ({said})")
        return _Stated()


def _in_yaml(content: str) -> _Stated:
    """Only the nodes are built, so that no tag runs and no alias is expanded."""
    import yaml

    root = yaml.compose(content.replace("\xa0", " "), yaml.SafeLoader)
    pairs = root.value if isinstance(root, yaml.MappingNode) else []
    top: dict[str, Any] = {key.value: node for key, node in pairs if isinstance(key.value, str)}
    if not top.keys() & {"train", "val", "path", "names"}:
        return _Stated()  # a model's settings
    nodes = top["kpt_shape"].value if isinstance(top.get("kpt_shape"), yaml.SequenceNode) else []
    sizes = [size for node in nodes if (size := text.whole_number(node.value))]
    shape = (sizes[0], sizes[1]) if len(sizes) == 2 else None
    if isinstance(top.get("names"), yaml.CollectionNode):
        return _Stated(len(top["names"].value), shape)
    return _Stated(text.whole_number(top["nc"].value) if "nc" in top else None, shape)


def _in_list(content: str) -> _Stated:
    return _Stated(sum(bool(line.strip()) for line in content.splitlines()))


def _in_nnunet(content: str) -> _Stated:
    """Version 1 maps ids to names, and version 2 names to ids or to lists of them."""
    document = json.loads(content)
    labels = document.get("labels") if isinstance(document, dict) else None
    if not isinstance(labels, dict):
        return _Stated()
    values = [v for each in labels.values() for v in (each if isinstance(each, list) else [each])]
    for side in (values, list(labels)):
        ids = [number for number in map(text.whole_number, side) if number is not None]
        if ids and len(ids) == len(side):
            return _Stated(max(ids) + 1)
    return _Stated()
