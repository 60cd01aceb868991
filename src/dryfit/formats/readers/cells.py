"""Describe one value of a record, as JSON or a table holds it."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain
from typing import Any

from dryfit.evidence.survey import EMPTY, RAGGED, Array
from dryfit.formats.roles import lists_objects

_NUMBERS = {int, float, bool}


def type_name(value: object) -> str:
    names = {str: "text", list: "a list", dict: "an object", bool: "true or false"}
    return "null" if value is None else names.get(type(value), "a number")


@lru_cache(maxsize=4096)
def text(key: str, is_empty: bool = False) -> Array:
    return Array(key, (), "str", "text", mode=EMPTY * is_empty)


@lru_cache(maxsize=4096)
def _scalar(key: str, dtype: str, non_finite: str = "") -> Array:
    return Array(key, (), dtype, non_finite=non_finite)


def number(key: str, value: float) -> Array:
    if isinstance(value, float) and not math.isfinite(value):
        return _scalar(key, "number", non_finite([value]))
    return _scalar(key, "bool" if isinstance(value, bool) else "number")


def non_finite(values: Iterable[float]) -> str:
    odd = [each for each in values if each - each != 0]
    return "" if not odd else "NaN" if any(map(math.isnan, odd)) else "infinity"


def of_list(key: str, values: list[Any]) -> Array:
    """Only lists of numbers have inner axes. The dtype is "any" for objects, which go unread."""
    shape, leaves = [len(values)], values
    while (types := set(map(type, leaves))) == {list}:
        sizes = set(map(len, leaves))
        shape.append(sizes.pop() if len(sizes) == 1 else RAGGED)
        leaves = list(chain.from_iterable(leaves))
    if not types <= _NUMBERS:
        dtype = "str" if types == {str} else "any" if dict in types else "mixed"
        return Array(key, (len(values),), dtype, "objects")
    is_counted = lists_objects(key) or not values
    array = Array(key, tuple(shape), "number", "objects" if is_counted else "array")
    return array._replace(non_finite=non_finite(leaves)) if float in types else array
