"""COCO annotations: their ids and sizes, and what they break of the format's rules."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from dryfit.evidence.survey import Array, Container, Defect, Flaw, Item, Limit, PathColumn
from dryfit.formats.readers import boxes
from dryfit.formats.readers.cells import non_finite
from dryfit.formats.readers.records import Records
from dryfit.formats.readers.text import whole_number
from dryfit.formats.request import Request

_Size = tuple[int, int] | None

_CATEGORY = Array("category_id", (), "int", "objects", "COCO", role="label")
_DECLARED = Limit(None, "the file's `categories`")
_LEAST_POLYGON = 6


def read_sections(section: Callable[[str], Iterable[Any]], request: Request) -> Container:
    """`section` gives the entries of one top-level list."""
    keypoints = {
        _key(each.get("id")): len(names) if isinstance(names := each.get("keypoints"), list) else 0
        for each in section("categories")
        if isinstance(each, dict)
    }
    declared = set(keypoints)
    numbers, paths, sizes = _images(section("images"))
    records, places = Records("COCO", named=True), array("i")
    items: dict[object, Item] = {}
    for number, annotation in enumerate(section("annotations")):
        if not isinstance(annotation, dict):
            records.add(Item(flaw=Flaw("an annotation that is not an object")), number)
            places.append(len(paths) - 1)
            continue
        if "caption" in annotation:
            records.skipped["caption"] = None
        category, box = _key(annotation.get("category_id")), annotation.get("bbox")
        image, segments = _key(annotation.get("image_id")), annotation.get("segments_info")
        places.append(numbers.get(image, -1))
        if isinstance(segments, list):  # panoptic: one annotation for each image, with no id
            records.skipped["segments_info.id"] = None  # they are colours in the PNG files
            ids = {_key(each.get("category_id")) for each in segments if isinstance(each, dict)}
            records.add(
                Item(_categories(ids, declared, request)), _key(annotation.get("id", image))
            )
            continue
        box = box if isinstance(box, list) else []
        are_numbers = set(map(type, box)) <= {int, float}
        kind = category, len(box), non_finite(box) if are_numbers else ""
        if kind not in items:
            bbox = Array("bbox", (len(box),), "number", format="COCO", non_finite=kind[2])
            items[kind] = Item(_categories({category}, declared, request) + (bbox,) * bool(box))
        item, size = items[kind], sizes[places[-1]]
        defects = tuple(_defects(annotation, size, keypoints.get(category, 0)))
        if are_numbers and len(box) == 4 and not kind[2]:
            defects += _of_box(box, size)
        if defects:
            item = item._replace(defects=defects)
        records.add(item, _key(annotation.get("id", number)))
    return records.finish(PathColumn("file_name", paths, sizes, places))


def _of_box(box: list[float], size: _Size) -> tuple[Defect, ...]:
    kind = boxes.defect_of(box, size, boxes.PIXELS_OF_SLACK)
    if kind is None:
        return ()
    where = f" in an image {size[1]} wide and {size[0]} high" if size else ""
    return (Defect(kind, f"bbox {[round(n, 2) for n in box]}{where}"),)


def _defects(annotation: dict[str, Any], size: _Size, keypoints: int) -> Iterator[Defect]:
    points = annotation.get("keypoints")
    if points and isinstance(points, list) and not isinstance(points[0], list):
        if len(points) != 3 * keypoints if keypoints else len(points) % 3:
            wanted = f"3 x {keypoints}" if keypoints else "3 for each point"
            yield Defect("keypoints", f"{len(points)} numbers, not {wanted}")
    match annotation.get("segmentation"):
        case list(polygons):
            for each in polygons:
                if isinstance(each, list) and (len(each) % 2 or 0 < len(each) < _LEAST_POLYGON):
                    yield Defect("polygon", f"a polygon of {len(each)} numbers")
                    break
        case {"size": [int(height), int(width)], "counts": counts}:
            if size and size != (height, width):
                yield Defect("mask-size", f"size {[height, width]} against {list(size)}")
            elif isinstance(counts, list) and set(map(type, counts)) == {int}:
                if sum(counts) != height * width:
                    yield Defect("run-lengths", f"{sum(counts):,} pixels, not {height} x {width}")


def _key(value: object) -> int | str | None:
    if value is None or type(value) is int:
        return value
    number = whole_number(value)
    return str(value) if number is None else number


def _images(entries: Iterable[Any]) -> tuple[dict[object, int], list[str], list[_Size]]:
    numbers: dict[object, int] = {}
    paths: list[str] = []
    sizes: list[_Size] = []
    shared: dict[tuple[int, int], tuple[int, int]] = {}
    for image in entries:
        if isinstance(image, dict):
            numbers[_key(image.get("id"))] = len(paths)
            in_url = str(image.get("coco_url") or "").split("/")[-2:]  # all that LVIS has
            paths.append(str(image.get("file_name") or "/".join(in_url)))
            height, width = whole_number(image.get("height")), whole_number(image.get("width"))
            size = None if height is None or width is None else (height, width)
            sizes.append(size and shared.setdefault(size, size))
    return numbers, [*paths, ""], [*sizes, None]  # the last is for what points at nothing


def _categories(
    used: set[int | str | None], declared: set[int | str | None], request: Request
) -> tuple[Array, ...]:
    ids = {each for each in used if isinstance(each, int)}
    names = tuple(sorted(each for each in used if isinstance(each, str)))
    if not ids:
        return (_CATEGORY._replace(names=names),) if names else ()
    found = request.with_ids(_CATEGORY, ids)
    if declared and not found.strays and (strays := [n for n in ids if n not in declared]):
        found = found._replace(strays=tuple(sorted(strays)), limit=_DECLARED)
    return (found,)
