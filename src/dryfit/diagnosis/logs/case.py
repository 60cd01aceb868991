"""One error from a log, ready for the rules to question. It is to a log what `Case` is to a run."""

from __future__ import annotations

import itertools
import math
import re
from functools import cached_property
from pathlib import PurePath
from typing import NamedTuple

from dryfit.evidence.graph import ANY, Shape
from dryfit.evidence.log import Crash, Pair
from dryfit.lineage.shapes import disagreeing, without

COLOUR_CHANNELS = (1, 3, 4)
_MEETINGS = ("elementwise", "loss", "assign", "join", "select", "other")
_SCORING = (
    r"loss|criterion|metric|(?<![a-z])(acc|iou|dice|mse|mae|bce|hits?|correct|preds?)(?![a-z])"
    r"|accuracy|entropy|y_true|y_pred|y_hat|target|label|squared_?(error|difference)|truth|kl_div"
)
_LARGEST_BATCH = 1024


class Difference(NamedTuple):
    """Two sizes that had to agree. `axis` is None where the message does not say."""

    axis: int | None
    left: int
    right: int

    @property
    def small(self) -> int:
        return min(self.left, self.right)

    @property
    def large(self) -> int:
        return max(self.left, self.right)

    @property
    def factor(self) -> int | None:
        whole = self.small > 0 and self.large % self.small == 0
        return self.large // self.small if whole else None


class LogCase:
    def __init__(self, crash: Crash) -> None:
        self.crash = crash
        self.facts = facts = crash.facts
        self.kind, self.problem = facts.kind, facts.problem
        self.operation = facts.operation
        self.left, self.right = facts.left, facts.right
        self.classes: int | None = None
        if self.left and self.right is not None and facts.class_axis is not None:
            self._set_classes_aside(self.left, self.right, facts.class_axis)
        elif self.kind == "elementwise" and self.shapes:
            self._align(*self.shapes)

    def _set_classes_aside(self, scores: Shape, ids: Shape, axis: int) -> None:
        """What is left of the scores is what the ids must match."""
        self.classes, self.left = scores[axis % len(scores)], without(scores, axis)
        if axis == -1 and len(ids) == len(scores) and ids[-1] == 1:
            self.right = ids[:-1]

    def _align(self, left: Shape, right: Shape) -> None:
        """Broadcasting adds leading axes. Keep them only where they make the shapes comparable."""
        rank = max(len(left), len(right))
        bare = [_without_leading_ones(shape) for shape in (left, right)]
        short, long = sorted(bare, key=len)
        starts = [math.prod(long[:n]) for n in range(1, len(long) + 1)]
        if len(short) < len(long) == rank and short and short[0] in starts:
            self.left, self.right = bare
        elif not self.is_scoring:
            self.left, self.right = ((1,) * (rank - len(s)) + s for s in (left, right))

    def says(self, pattern: str) -> bool:
        """Whether the failing line, its function, or the operation's names hold the pattern."""
        crash, site = self.crash, self.crash.site
        texts = [crash.node, crash.layer, self.facts.operation]
        texts += [site.function, site.code] if site else []
        return bool(re.search(pattern, " ".join(texts), re.IGNORECASE))

    def within(self, pattern: str) -> bool:
        """Whether any frame's file or function does."""
        names = " ".join(f"{frame.file}:{frame.function}" for frame in self.crash.frames)
        return bool(re.search(pattern, names.replace("\\", "/"), re.IGNORECASE))

    @property
    def shapes(self) -> tuple[Shape, Shape] | None:
        return None if self.left is None or self.right is None else (self.left, self.right)

    @property
    def ranks(self) -> Pair | None:
        return (len(self.shapes[0]), len(self.shapes[1])) if self.shapes else self.facts.ranks

    @property
    def rank(self) -> int | None:
        """The number of axes, where both sides are known to have the same."""
        return self.ranks[0] if self.ranks and self.ranks[0] == self.ranks[1] else None

    @property
    def differs_in_rank(self) -> bool:
        if self.kind in ("reshape", "contract", "window", "lookup"):
            return self.problem == "rank"
        return self.problem == "rank" or (self.ranks is not None and self.rank is None)

    @property
    def short_and_long(self) -> tuple[Shape, Shape] | None:
        if self.shapes is None or self.rank is not None or not self.differs_in_rank:
            return None
        return min(self.shapes, key=len), max(self.shapes, key=len)

    @property
    def lacks_last_axis(self) -> bool:
        """Whether one side is the other without a last axis of several entries."""
        short, long = self.short_and_long or ((), (1,))
        fits = len(long) == len(short) + 1 and not disagreeing(short, long[:-1], broadcasts=False)
        return fits and long[-1] > 1

    @cached_property
    def differences(self) -> list[Difference]:
        facts = self.facts
        if self.problem != "sizes" or self.differs_in_rank:
            return []
        if self.shapes is not None and self.kind != "contract":
            free = (ANY, 1) if self.kind == "elementwise" else (ANY,)
            spreads = (ANY, 1) if self.kind in ("elementwise", "assign") else (ANY,)
            joined = None if facts.joined is None else facts.joined % (self.rank or 1)
            found = [
                Difference(axis, left, right)
                for axis, (left, right) in enumerate(zip(*self.shapes, strict=True))
                if left != right and left not in free and right not in spreads and axis != joined
            ]
            if found:
                return found
        sizes = facts.sizes
        return [Difference(facts.axis, *sizes)] if sizes and sizes[0] != sizes[1] else []

    @property
    def only(self) -> Difference | None:
        """The difference, where there is just one."""
        return self.differences[0] if len(self.differences) == 1 else None

    @property
    def is_meeting(self) -> bool:
        """Whether two tensors met as equals, rather than one meeting a declaration."""
        return self.kind in _MEETINGS and self.problem in ("sizes", "rank")

    @cached_property
    def is_scoring(self) -> bool:
        """Whether it seems to be a prediction that met its target."""
        if not self.is_meeting or self.kind == "join" or self.is_loading:
            return False
        if self.kind == "other" and not self.crash.frames:
            return (
                True  # pasted alone, TensorFlow's plainest wording nearly always comes from a loss
            )
        inner = (f"{PurePath(f.file).parts[-2:]} {f.function}" for f in self.crash.below_site)
        in_library = any(re.search("loss|metric|entropy|kl_div", names) for names in inner)
        return self.kind == "loss" or in_library or self.says(_SCORING)

    @property
    def is_models_input(self) -> bool:
        """Whether it is the model as a whole that objects, rather than a layer inside it."""
        named = re.match(r"sequential|functional|model", self.crash.layer, re.IGNORECASE)
        return self.operation == "the model's input" or (self.kind == "layer" and bool(named))

    @property
    def is_loading(self) -> bool:
        return self.crash.stage in ("sample", "batching")

    @property
    def is_late(self) -> bool:
        """Whether the same code seems to have worked on earlier data."""
        crash = self.crash
        return (crash.step or 0) > 1 or (crash.epoch or 0) > 1 or bool(crash.variants)

    @property
    def is_building(self) -> bool:
        """No data has come yet, so no sample or batch is to blame."""
        return self.crash.phase == "build"

    @cached_property
    def rows(self) -> Difference | None:
        """The difference, where two tensors disagree in their first axis alone."""
        only = self.only
        if only is None or not self.is_meeting or self.colours:
            return None
        unplaced = only.axis is None and self.kind == "join" and self.facts.joined
        return only if only.axis == 0 or (unplaced and not self._is_near(only)) else None

    @cached_property
    def grid(self) -> list[Difference]:
        """The differences, where they may all lie on spatial axes."""
        if not self.is_meeting or not self.differences or self.colours:
            return []
        return self.differences if all(map(self._may_be_spatial, self.differences)) else []

    def _may_be_spatial(self, difference: Difference) -> bool:
        axis, rank = difference.axis, self.rank
        if axis is None:
            return self.kind == "join" and bool(self.facts.joined)
        if rank is None:
            return axis >= (2 if self.has_channels_first else 1)
        if self.classes is not None or self.is_loading:
            return rank >= 2 and (axis > 0 or self.is_loading)
        channels = 1 if self.has_channels_first else rank - 1
        return rank >= 3 and axis > 0 and (axis != channels or len(self.differences) > 1)

    @staticmethod
    def _is_near(difference: Difference) -> bool:
        return difference.large - difference.small <= 2

    @cached_property
    def has_channels_first(self) -> bool:
        """PyTorch's layout, unless Keras is on top of it."""
        in_torch = self.within(r"/torch/") or self.crash.error == "RuntimeError"
        return in_torch and not self.within(r"keras/")

    @cached_property
    def colours(self) -> Pair | None:
        """The two channel counts, where two images seem to differ in those alone."""
        if both := self.short_and_long:
            flat, deep = both
            for channels, grid in ((deep[-1], deep[:-1]), (deep[0], deep[1:])):
                if flat == grid and len(flat) == 2 and channels in (3, 4) and min(flat) > 4:
                    return (1, channels) if flat is self.left else (channels, 1)
        only = self.only
        if only is None or not {only.left, only.right} <= set(COLOUR_CHANNELS):
            return None
        is_image = sum(size > 4 or size == ANY for size in self.left or ()) >= 2
        unshaped = self.shapes is None and (self.is_loading or self.kind in ("layer", "join"))
        return (only.left, only.right) if is_image or unshaped else None

    @property
    def counts(self) -> Pair | None:
        """The elements that a reshape was given, and the product of the sizes that it states."""
        if self.problem != "count" or (self.left is None and self.facts.sizes is None):
            return None
        have, want = self.facts.sizes or (math.prod(self.left or ()), ANY)
        if self.right is not None:
            want = math.prod(size for size in self.right if size != ANY)
        return (have, want) if have >= 0 and want > 0 else None

    def may_be_batch_size(self, size: int) -> bool:
        """People choose round batch sizes; what is left over for the last batch is anything."""
        if size == self.crash.batch_size:
            return True
        return 1 < size <= _LARGEST_BATCH and (size % 8 == 0 or size % 10 == 0 or size in (4, 25))


def _without_leading_ones(shape: Shape) -> Shape:
    return tuple(itertools.dropwhile(lambda size: size == 1, shape))
