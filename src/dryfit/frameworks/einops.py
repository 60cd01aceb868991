"""einops: blame the pattern, not the reshapes that it is made of."""

from __future__ import annotations

import math
import re
from typing import Any

from dryfit.evidence.attributes import LayerCall, Reshape
from dryfit.evidence.graph import ANY
from dryfit.tracing.graph import arrays
from dryfit.tracing.graph.recorder import Call
from dryfit.tracing.session import Session

_GROUP = re.compile(r"\([^)]*\)|[^\s()]+")


def install(session: Session, einops: Any) -> None:
    def blame_pattern(original: Any, tensor: Any, pattern: str, /, *args: Any, **sizes: Any) -> Any:
        """einops checks shapes itself, so its errors pass no framework's hook."""
        try:
            return original(tensor, pattern, *args, **sizes)
        except einops.EinopsError as error:
            if arrays.is_array(tensor) and "..." not in pattern:
                session.failures.blame(error, _call(tensor, pattern, sizes))
            raise

    # `rearrange` and `repeat` both go through this `reduce`.
    session.patches.wrap(einops.einops, "reduce", blame_pattern)


def _call(tensor: Any, pattern: str, sizes: dict[str, Any]) -> Call:
    groups = [group.strip("()").split() for group in _GROUP.findall(pattern.split("->")[0])]
    name = f"the pattern {pattern!r}"
    if len(groups) != len(arrays.shape_of(tensor)):
        return Call(name, "layer", [tensor], LayerCall(expects=((ANY,) * len(groups),)))
    shape = arrays.shape_of(tensor)
    for axis, group in enumerate(groups):
        stated = [sizes.get(part, int(part) if part.isdigit() else ANY) for part in group]
        known = math.prod(size for size in stated if size != ANY)
        if shape[axis] % known if ANY in stated else shape[axis] != known:
            target = (*shape[:axis], *stated, *shape[axis + 1 :])
            return Call(name, "reshape", [tensor], Reshape(target=target))
    return Call(name, "other", [tensor])
