"""Find the size that a line of the user's code was given."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterable, Iterator, Sequence

from dryfit.evidence.graph import Scope, Scopes, Stack
from dryfit.source import flow, leads
from dryfit.source.flow import Reached
from dryfit.source.keys import EACH
from dryfit.source.leads import Lead
from dryfit.source.project import Project, called_name
from dryfit.source.sizes import Size
from dryfit.source.values import Values, size_of

_MOST_VALUES = 200
_STEPS_FOR_EACH = 60
_VALUES = (ast.Name, ast.Attribute, ast.Subscript, ast.Constant, ast.BinOp)
_COUNTS_SAMPLES = frozenset("DataLoader batch padded_batch shuffle take skip range len".split())
_NOT_SHAPES = frozenset("batch_size num_workers buffer_size".split())


def scopes_for(stack: Stack, known: Scopes = ()) -> Scopes:
    """A stack's frames, with the values of the outer ones that it shares with `known`."""
    pairs = zip(reversed(stack), reversed(known), strict=False)
    shared = len(list(itertools.takewhile(lambda pair: pair[0] == pair[1].at, pairs)))
    return (*map(Scope, stack[: len(stack) - shared]), *known[len(known) - shared :])


def in_arguments(
    project: Project, given: Iterable[Lead], value: int, known: Scopes = (), assumes: bool = False
) -> Size | None:
    """The argument, or the item of one, that had a value."""
    tried = [lead._replace(path=(*lead.path, *item)) for lead in given for item in ((), (EACH,))]
    found = size_of(project, tried, value, known)
    return found or (size_of(project, tried, value, known, assumes=True) if assumes else None)


def in_library(
    project: Project, scopes: Scopes, value: int, own: Sequence[str] = ()
) -> tuple[str, Size | None]:
    """The name under which a library held a number, and the user's setting of that name."""
    inside = scopes[0].inside if scopes else {}
    paths = (path.split(".") for path, held in inside.items() if held == value)
    held = (next(key for key in reversed(path) if not key.isdigit()) for path in paths)
    names = [name for name in dict.fromkeys(held) if name not in own]
    calls = leads.running_calls(project, scopes[0]) if names else []
    for name in names:
        given = [lead for c in calls for lead in leads.given_to(c, name, None, Lead(c, scopes))]
        given += [Lead(node, scopes, (name,)) for call in calls for node in _arguments(call)]
        if size := in_arguments(project, [*given, Lead(None, (), (name,))], value, assumes=True):
            return name, size.called(name)
    return next(iter(names), ""), None


def _arguments(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(word.value for word in call.keywords)]


def behind(
    project: Project, nodes: Iterable[ast.AST], scopes: Scopes, value: int, known: Scopes = ()
) -> Size | None:
    """The nearest number of that value among all that some expressions are computed from."""
    numbers: set[ast.AST] = set()
    values = Values(project, known, _STEPS_FOR_EACH)
    reached = flow.flow(project, nodes, tuple(scope.at for scope in scopes[1:]), numbers)
    for item in itertools.islice(_values(project, reached, numbers), _MOST_VALUES):
        lead = lead_of(project, item.node, scopes, known)
        own = values.first([lead])
        parts = (part for part in (_parts(own) if own else ()) if part.value == value)
        size = values.first([lead] if own else [lead._replace(path=(EACH,))], value)
        if size := size or next(parts, None):
            return size.called(item.name, item.in_list) if item.name else size
        numbers.update([item.node] if own else ())
    return None


def lead_of(project: Project, node: ast.AST, scopes: Scopes, known: Scopes = ()) -> Lead:
    """An expression, in the frame that ran it if that is one of those given."""
    function = project.function_at(project.place(node))
    return Lead(node, leads.frames_in(project, function or node, Lead(node, scopes), known))


def _values(project: Project, reached: Iterable[Reached], ends: set[ast.AST]) -> Iterator[Reached]:
    for item in reached:
        call = project.parent(item.node)
        counts = isinstance(call, ast.Call) and called_name(call) in _COUNTS_SAMPLES
        is_the_data = isinstance(call, ast.Call) and called_name(call) == "DataLoader"
        is_the_data = is_the_data and item.node in getattr(call, "args", [])[:1]
        if item.name in _NOT_SHAPES or (
            counts and not is_the_data and item.node in getattr(call, "args", ())
        ):
            ends.add(item.node)
        elif isinstance(item.node, _VALUES) and not isinstance(call, (ast.Attribute, ast.Slice)):
            yield item


def _parts(size: Size) -> Iterator[Size]:
    for part in size.parts:
        yield part
        yield from _parts(part)


def divisor(project: Project, reached: Iterable[Reached], value: int) -> Size | None:
    """The number of that value by which something on the way is divided. A named one is best."""
    operations = (ast.FloorDiv, ast.Div)
    divisions = (i.node for i in reached if isinstance(getattr(i.node, "op", None), operations))
    found = (size_of(project, [Lead(getattr(n, "right", n))], value) for n in divisions)
    return max(filter(None, found), key=lambda size: bool(size.written[-1].name), default=None)
