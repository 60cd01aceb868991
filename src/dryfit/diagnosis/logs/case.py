"""One error from a log, and the questions that the priors ask about it."""

from __future__ import annotations

import itertools
import math
import re
from functools import cached_property
from pathlib import PurePath
from typing import NamedTuple

from dryfit.evidence.graph import ANY, Shape
from dryfit.evidence.log import MODELS_INPUT, Crash, Pair
from dryfit.lineage.shapes import disagreeing, without

COLOUR_CHANNELS = (1, 3, 4)
_BETWEEN_TENSORS = ("elementwise", "loss", "assign", "join", "select", "other")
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
    def gap(self) -> int:
        return self.large - self.small

    @property
    def factor(self) -> int:
        """0 unless the larger size is a multiple of the smaller."""
        return self.large // self.small if self.small > 0 and self.large % self.small == 0 else 0

    def __bool__(self) -> bool:
        return self.left != self.right


_NO_DIFFERENCE = Difference(None, 0, 0)


class LogCase:
    """What the message does not tell is empty or 0 here, so a prior need not test for it."""

    def __init__(self, crash: Crash) -> None:
        self.crash = crash
        self.facts = facts = crash.facts
        self.kind, self.problem, self.operation = facts.kind, facts.problem, facts.operation
        self.left, self.right = facts.left or (), facts.right or ()
        self.has_shapes = facts.left is not None and facts.right is not None
        self.is_loading = crash.stage in ("sample", "batching")
        self.is_building = crash.phase == "build"  # so no sample or batch is to blame
        # The same code seems to have worked on earlier data.
        self.is_late = (crash.step or 0) > 1 or (crash.epoch or 0) > 1 or bool(crash.variants)
        # Two tensors disagree, as opposed to a tensor and a declared size.
        self.is_between_tensors = self.kind in _BETWEEN_TENSORS and self.problem in (
            "sizes",
            "rank",
        )
        self.classes: int | None = None
        if self.has_shapes and self.left and facts.class_axis is not None:
            self._set_classes_aside(self.left, self.right, facts.class_axis)
        elif self.has_shapes and self.kind == "elementwise":
            self._align(self.left, self.right)
        self.ranks = (len(self.left), len(self.right)) if self.has_shapes else facts.ranks

    def _set_classes_aside(self, scores: Shape, ids: Shape, axis: int) -> None:
        """Without their class axis, the scores have the shape that the ids must have."""
        self.classes, self.left = scores[axis % len(scores)], without(scores, axis)
        if axis == -1 and len(ids) == len(scores) and ids[-1] == 1:
            self.right = ids[:-1]

    def _align(self, left: Shape, right: Shape) -> None:
        """Broadcasting adds leading axes. Keep them only where they make the shapes comparable."""
        rank = max(len(left), len(right))
        bare = [tuple(itertools.dropwhile(lambda size: size == 1, s)) for s in (left, right)]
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
        """Whether the name of any frame's file or function matches the pattern."""
        names = " ".join(f"{frame.file}:{frame.function}" for frame in self.crash.frames)
        return bool(re.search(pattern, names.replace("\\", "/"), re.IGNORECASE))

    @property
    def rank(self) -> int:
        """The number of axes, where both sides are known to have the same."""
        return self.ranks[0] if self.ranks and self.ranks[0] == self.ranks[1] else 0

    @property
    def differs_in_rank(self) -> bool:
        comparable = self.kind not in ("reshape", "contract", "window", "lookup")
        return self.problem == "rank" or (comparable and len(set(self.ranks or ())) > 1)

    @property
    def short_and_long(self) -> tuple[Shape, Shape]:
        """The two shapes, where they differ in their number of axes."""
        short, long = sorted((self.left, self.right), key=len)
        known = self.has_shapes and self.differs_in_rank and len(short) < len(long)
        return (short, long) if known else ((), ())

    @property
    def lacks_last_axis(self) -> bool:
        """Whether one side is the other without a last axis of several entries."""
        short, long = self.short_and_long
        fits = len(long) == len(short) + 1 and not disagreeing(short, long[:-1], broadcasts=False)
        return fits and long[-1] > 1

    @property
    def keeps_a_grid(self) -> bool:
        """Whether an output seems to have a row for each position, and its target one a sample."""
        if not self.is_scoring:
            return False
        if self.has_shapes and self.differs_in_rank:
            sample_axes = 2 if self.classes is None else 1
            # TensorFlow's plainest wording has the target first.
            output, target = (self.left, self.right)[:: -1 if self.kind == "other" else 1]
            return len(output) > sample_axes >= len(target) > 0
        if self.kind == "loss" and self.facts.left is None and self.ranks:
            return self.ranks[0] > 2 >= self.ranks[1]
        # Keras's loss for ids makes rows of all the output's axes but the last.
        by_ids = self.facts.class_axis == -1 and self.rows.left > self.rows.right
        return by_ids and self.rows.factor > 0

    @property
    def is_reordered(self) -> bool:
        return self.has_shapes and sorted(self.left) == sorted(self.right)

    @cached_property
    def differences(self) -> list[Difference]:
        facts = self.facts
        if self.problem != "sizes" or self.differs_in_rank:
            return []
        if self.has_shapes and self.kind != "contract":
            free_left = (ANY, 1) if self.kind == "elementwise" else (ANY,)
            free_right = (ANY, 1) if self.kind in ("elementwise", "assign") else (ANY,)
            joined = None if facts.joined is None else facts.joined % (self.rank or 1)
            found = [
                Difference(axis, a, b)
                for axis, (a, b) in enumerate(zip(self.left, self.right, strict=True))
                if a != b and a not in free_left and b not in free_right and axis != joined
            ]
            if found:
                return found
        sizes = facts.sizes
        return [Difference(facts.axis, *sizes)] if sizes and sizes[0] != sizes[1] else []

    @property
    def only(self) -> Difference:
        """The difference, where there is just one."""
        return self.differences[0] if len(self.differences) == 1 else _NO_DIFFERENCE

    @cached_property
    def is_scoring(self) -> bool:
        """Whether it seems to be a prediction that met its target."""
        if not self.is_between_tensors or self.kind == "join" or self.is_loading:
            return False
        # Pasted alone, TensorFlow's plainest wording nearly always comes from a loss.
        if self.kind == "other" and not self.crash.frames:
            return True
        inner = (f"{PurePath(f.file).parts[-2:]} {f.function}" for f in self.crash.below_site)
        in_library = any(re.search("loss|metric|entropy|kl_div", names) for names in inner)
        return self.kind == "loss" or in_library or self.says(_SCORING)

    @property
    def is_models_input(self) -> bool:
        """Whether it is the model as a whole that objects, rather than a layer inside it."""
        named = re.match(r"sequential|functional|model", self.crash.layer, re.IGNORECASE)
        return self.operation == MODELS_INPUT or (self.kind == "layer" and bool(named))

    @cached_property
    def rows(self) -> Difference:
        """The difference, where two tensors disagree in their first axis alone."""
        only = self.only
        in_a_join = only.axis is None and self.kind == "join" and self.facts.joined and only.gap > 2
        are_rows = self.is_between_tensors and not self.colours and (only.axis == 0 or in_a_join)
        return only if are_rows else _NO_DIFFERENCE

    @cached_property
    def grid(self) -> list[Difference]:
        """The differences, where they may all lie on spatial axes."""
        spatial = self.is_between_tensors and all(map(self._may_be_spatial, self.differences))
        if not spatial or self.colours:
            return []
        # The channels may differ as well, which says nothing about the grid.
        beside = [d for d in self.differences if d.axis != self._channel_axis]
        return beside if len(beside) > 1 and self.classes is None else self.differences

    @property
    def _channel_axis(self) -> int:
        return 1 if self.has_channels_first else self.rank - 1

    def _may_be_spatial(self, difference: Difference) -> bool:
        axis, rank = difference.axis, self.rank
        if axis is None:
            return self.kind == "join" and bool(self.facts.joined)
        if not rank:
            return axis >= (2 if self.has_channels_first else 1)
        if self.classes is not None or self.is_loading:
            return rank >= 2 and (axis > 0 or self.is_loading)
        return rank >= 3 and axis > 0 and (axis != self._channel_axis or len(self.differences) > 1)

    @cached_property
    def has_channels_first(self) -> bool:
        """PyTorch's layout, unless Keras is on top of it."""
        in_torch = self.within(r"/torch/") or self.crash.error == "RuntimeError"
        return in_torch and not self.within(r"keras/")

    @cached_property
    def colours(self) -> Pair | None:
        """The two channel counts, where two images seem to differ in those alone."""
        flat, deep = self.short_and_long
        if len(flat) == 2 and min(flat) > 4:
            for channels, grid in ((deep[-1], deep[:-1]), (deep[0], deep[1:])):
                if flat == grid and channels in (3, 4):
                    return (1, channels) if flat == self.left else (channels, 1)
        only = self.only
        if not {only.left, only.right} <= set(COLOUR_CHANNELS):
            return None
        is_image = sum(size > 4 or size == ANY for size in self.left) >= 2
        unshaped = not self.has_shapes and (self.is_loading or self.kind in ("layer", "join"))
        return (only.left, only.right) if is_image or unshaped else None

    @property
    def counts(self) -> Pair | None:
        """The elements that a reshape was given, and the product of the sizes that it states."""
        if self.problem != "count" or (self.facts.left is None and self.facts.sizes is None):
            return None
        have, want = self.facts.sizes or (math.prod(self.left), ANY)
        if self.facts.right is not None:
            want = math.prod(size for size in self.right if size != ANY)
        return (have, want) if have >= 0 and want > 0 else None

    def may_be_batch(self, size: int) -> bool:
        """People choose round batch sizes; what is left over for the last batch is anything."""
        if size == self.crash.batch_size:
            return True
        return 1 < size <= _LARGEST_BATCH and (size % 8 == 0 or size % 10 == 0 or size in (4, 25))
