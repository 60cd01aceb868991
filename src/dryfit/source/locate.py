"""Find the lines of the user's code that play a part in a failure, from the source alone."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import cached_property

from dryfit.evidence.graph import Place, Stack, Tensor
from dryfit.evidence.run import Failure
from dryfit.source import flow
from dryfit.source.flow import Reached
from dryfit.source.project import MODEL_METHODS, Project, argument, called_name, text_of

_SHAPERS = ("reshape", "expand_dims", "squeeze", "unsqueeze", "resize", "transpose", "permute")
_SIZERS = re.compile("crop|resize", re.IGNORECASE)
_TASK = re.compile("^[a-z_]*(label|class|binary|regression|entropy)[a-z_]*$")
_ENCODERS = ("to_categorical", "one_hot", "get_dummies", "eye", "LabelBinarizer", "OneHotEncoder")
_SAMPLE_METHODS = ("__getitem__", "__iter__")
IMAGE_DECODERS = ("imread", "decode_image", "decode_png", "decode_jpeg", "load_img", "read_image")


class Lines:
    def __init__(self, project: Project, failure: Failure) -> None:
        self._project, self._failure = project, failure
        feed = failure.batch and failure.batch.feed
        self._feed_stack = feed.built_at if feed else ()
        self._sample_code = feed.sample_code if feed else None
        self.batching = next(iter(self._feed_stack), None)  # where the loader is built

    def expressions(self, text: str | None = None) -> list[ast.expr]:
        """An expression of the failing line, or else the whole line."""
        stack = self._failure.at
        tops = self._project.expressions_at(stack[0]) if stack else []
        nodes = (node for top in tops for node in ast.walk(top) if isinstance(node, ast.expr))
        return [node for node in nodes if text and ast.unparse(node) == text][:1] or tops

    def flow_of(self, text: str | None = None) -> Iterator[Reached]:
        """What that is computed from."""
        return flow.flow(self._project, self.expressions(text), self._failure.at[1:])

    def flow_of_stack(self) -> Iterator[Reached]:
        """What each line of the failure's stack is computed from, innermost first."""
        for depth in range(len(self._failure.at)):
            yield from flow.flow_from(self._project, self._failure.at[depth:])

    @cached_property
    def data_flow(self) -> list[Reached]:
        """What the batch is computed from."""
        project = self._project
        reached = list(flow.flow_from(project, self.data_stack))
        methods = [d for name in _SAMPLE_METHODS for d in project.definitions.get(name, ())]
        own = next((d for d in methods if project.place(d) == self._sample_code), None)
        if own is None:
            return reached
        # The source may lead to several data sets, or to none. The one that has run comes first.
        if not any(own in project.ancestors(item.node) for item in reached):
            reached += flow.flow(project, flow.results_of(own))
        others = set(methods) - {own}
        return sorted(reached, key=lambda i: not others.isdisjoint(project.ancestors(i.node)))

    @property
    def data_stack(self) -> Stack:
        return self._feed_stack or self.entry_stack

    @cached_property
    def entry_stack(self) -> Stack:
        """The stack from the line that hands the data to the model."""
        project, batch, stack = self._project, self._failure.batch, self._failure.at
        if batch and batch.given_at:
            return batch.given_at
        for depth, place in enumerate(stack):
            around = (a for top in project.expressions_at(place) for a in project.ancestors(top))
            if not any(isinstance(a, ast.FunctionDef) and a.name in MODEL_METHODS for a in around):
                return stack[depth:]
        return stack

    @property
    def entry(self) -> Place | None:
        return next(iter(self.entry_stack), None)

    @cached_property
    def data(self) -> Place | None:
        """Where samples get their shape: a data set's return, a generator's yield, a reshape."""
        for test in (self._is_a_sample, _reshapes):
            if place := flow.place_of(self.data_flow, test):
                return place
        return None

    @property
    def sizing(self) -> Place | None:
        """Where samples are cropped or resized."""
        return flow.place_of(self.data_flow, lambda node: _SIZERS.search(called_name(node)))

    def _is_a_sample(self, node: ast.AST) -> bool:
        parent = self._project.parent(node)
        functions = (
            a.name for a in self._project.ancestors(node) if isinstance(a, ast.FunctionDef)
        )
        returned = isinstance(parent, ast.Return) and next(functions, "") == "__getitem__"
        return returned or isinstance(parent, ast.Yield)

    @cached_property
    def encoder(self) -> Place | None:
        """Where the targets are made into one-hot rows."""
        reached = [*self.flow_of(), *self.data_flow]
        by_option = (item.place for item in reached if item.name == "label_mode")
        return flow.place_of_call(reached, *_ENCODERS) or next(by_option, None)

    @property
    def collator(self) -> Place | None:
        """Where the script chooses its own function for making batches."""
        keywords = ("collate_fn", "data_collator")
        return next((item.place for item in self.data_flow if item.name in keywords), None)

    @property
    def weight_swap(self) -> Place | None:
        """Where a weight is given other values, which may have another shape."""
        swaps = (n for n in self._project.nodes() if isinstance(n, ast.Assign))
        found = (n for n in swaps if re.search(r"(weight|bias)\.data$", ast.unparse(n.targets[0])))
        return next(map(self._project.place, found), None)

    @property
    def init(self) -> Place | None:
        """Where a Flax model is given the example input that sizes its weights."""
        calls = self._project.calls.get("init", [])
        return next((self._project.place(call) for call in calls if len(call.args) > 1), None)

    @property
    def chosen_loss(self) -> Place | None:
        """The argument of Keras's `compile` that chose the failing loss or metric."""
        stack, keyword = self._failure.chosen_at, self._failure.scoring
        if not stack or not keyword:
            return None
        position = {"loss": 1, "metrics": 3}[keyword]
        given = (argument(call, keyword, position) for call in self._project.calls_at(stack[0]))
        return next((self._project.place(node) for node in given if node is not None), stack[0])

    def option_of(self, built_at: Stack) -> Place | None:
        """The text by which a library's model or loss is told what kind of targets it gets."""
        reached = flow.flow_from(self._project, built_at)
        return next(
            (i.place for i in reached if i.name and _TASK.search(text_of(i.node) or "")), None
        )

    def key_of(self, tensor: Tensor) -> Place | None:
        """Where the user's code fills in a batch's key, such as "labels"."""
        key = re.search(r"'(\w+)'\]$", tensor.source)
        return next(iter(self._project.places_of_key(key[1])), None) if key else None


def _reshapes(node: ast.AST) -> bool:
    """Indexing by a random permutation, such as `x[perm].reshape(...)`, only makes batches."""
    return called_name(node) in _SHAPERS and "perm" not in ast.unparse(node).replace("permute", "")


def reads_a_file(node: ast.AST) -> bool:
    function = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
    return called_name(node) in IMAGE_DECODERS or function.endswith(("Image.open", "np.load"))


def branch_before(project: Project, place: Place) -> Place | None:
    """The nearest `if` above a line of a function, which may have kept that line from running."""
    function = project.function_at(place)
    branches = (n for n in (ast.walk(function) if function else ()) if isinstance(n, ast.If))
    above = [branch.lineno for branch in branches if branch.lineno <= place.line]
    return Place(place.file, max(above)) if above else None


def are_alternatives(project: Project, one: Place, other: Place) -> bool:
    """Whether two lines lie in different branches of one `if`."""
    function = project.function_at(other) if one.file == other.file else None
    first, second = sorted((one.line, other.line))
    branches = (n for n in (ast.walk(function) if function else ()) if isinstance(n, ast.If))
    return any(
        n.body[0].lineno <= first < n.orelse[0].lineno <= second <= (n.end_lineno or 0)
        for n in branches
        if n.orelse
    )
