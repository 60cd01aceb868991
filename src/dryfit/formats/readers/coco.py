"""COCO annotations, of which only the ids and sizes are kept."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterable
from typing import Any

from dryfit.evidence.survey import Array, Container, Flaw, Item, Limit, PathColumn
from dryfit.formats.readers.records import Records
from dryfit.formats.readers.text import whole_number
from dryfit.formats.request import Request

_CATEGORY = Array("category_id", (), "int", "objects", "COCO", role="label")
_DECLARED = Limit(None, "the file's `categories`")


def read_sections(section: Callable[[str], Iterable[Any]], request: Request) -> Container:
    """`section` gives the entries of one top-level list."""
    declared = {_key(each.get("id")) for each in section("categories") if isinstance(each, dict)}
    numbers, paths, sizes = _images(section("images"))
    records, places = Records("COCO", named=True), array("i")
    items: dict[object, Item] = {}
    for number, annotation in enumerate(section("annotations")):
        if not isinstance(annotation, dict):
            records.add(Item(flaw=Flaw("an annotation that is not an object")), number)
            places.append(len(paths) - 1)
            continue
        category, box = _key(annotation.get("category_id")), annotation.get("bbox")
        kind = category, len(box) if isinstance(box, list) else 0
        if kind not in items:
            boxes = [Array("bbox", kind[1:], "number", format="COCO")] if kind[1] else []
            items[kind] = Item((*_category(category, declared, request), *boxes))
        records.add(items[kind], _key(annotation.get("id", number)))
        places.append(numbers.get(_key(annotation.get("image_id")), -1))
    return records.finish(PathColumn("file_name", paths, sizes, places))


def _key(value: object) -> int | str | None:
    if value is None or type(value) is int:
        return value
    number = whole_number(value)
    return str(value) if number is None else number


def _images(
    entries: Iterable[Any],
) -> tuple[dict[object, int], list[str], list[tuple[int, int] | None]]:
    numbers: dict[object, int] = {}
    paths: list[str] = []
    sizes: list[tuple[int, int] | None] = []
    shared: dict[tuple[int, int], tuple[int, int]] = {}
    for image in entries:
        if isinstance(image, dict):
            numbers[_key(image.get("id"))] = len(paths)
            paths.append(str(image.get("file_name") or ""))
            height, width = whole_number(image.get("height")), whole_number(image.get("width"))
            size = None if height is None or width is None else (height, width)
            sizes.append(size and shared.setdefault(size, size))
    return numbers, [*paths, ""], [*sizes, None]  # the last is for what points at nothing


def _category(category: object, declared: set[int | str | None], request: Request) -> list[Array]:
    if not isinstance(category, int):
        return [] if category is None else [_CATEGORY._replace(names=(str(category),))]
    found = request.with_ids(_CATEGORY, [category])
    if declared and category not in declared and not found.strays:
        found = found._replace(strays=(category,), limit=_DECLARED)
    return [found]
