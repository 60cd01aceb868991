"""Small edits to Python source. Each replaces only the text of the nodes that it is given."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator

from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.graph import Place
from dryfit.evidence.spans import Span
from dryfit.fixing.change import Change, Replacement
from dryfit.source.project import FUNCTIONS, argument, called_name

_ATOMS = (ast.Name, ast.Attribute, ast.Call, ast.Subscript, ast.List, ast.ListComp)
_USUAL_IMPORTS = {
    "numpy": "import numpy as np",
    "tensorflow": "import tensorflow as tf",
    "jax.numpy": "import jax.numpy as jnp",
}

Located = ast.expr | ast.stmt | ast.keyword


class Code:
    """The user's source, as the run that failed saw it."""

    def __init__(self, case: Case) -> None:
        self.case, self.project = case, case.project

    def span(self, node: Located) -> Span:
        return self.project.span(node)

    def text(self, node: Located) -> str:
        file = self.project.place(node).file
        return ast.get_source_segment(self.project.files[file], node) or ast.unparse(node)

    def atom(self, node: ast.expr) -> str:
        """Text that can be followed by a method or an index."""
        return self.text(node) if isinstance(node, _ATOMS) else f"({self.text(node)})"

    def lead(self, node: Located) -> str:
        """What stands before a node on its line."""
        at = self.span(node)
        return self.project.files[at.file].split("\n")[at.line - 1][: at.column]

    def nodes_at(self, place: Place | None) -> list[ast.expr]:
        """Outermost first."""
        tops = self.project.expressions_at(place) if place else []
        return [node for top in tops for node in ast.walk(top) if isinstance(node, ast.expr)]

    def calls_at(self, place: Place | None, *names: str) -> list[ast.Call]:
        calls = (node for node in self.nodes_at(place) if isinstance(node, ast.Call))
        return [call for call in calls if not names or called_name(call) in names]

    def statement_of(self, node: ast.AST) -> ast.stmt:
        return next(n for n in (node, *self.project.ancestors(node)) if isinstance(n, ast.stmt))

    def scope_of(self, node: ast.AST) -> ast.AST:
        return next(
            n for n in self.project.ancestors(node) if isinstance(n, (*FUNCTIONS, ast.Module))
        )

    def replace(self, node: Located, text: str) -> Change:
        return Change((Replacement(self.span(node), text),))

    def before(self, node: Located, text: str) -> Change:
        at = self.span(node)
        return Change((Replacement(Span(at.file, at.line, at.column, at.line, at.column), text),))

    def after(self, node: Located, text: str) -> Change:
        at = self.span(node)
        end = (at.end_line, at.end_column)
        return Change((Replacement(Span(at.file, *end, *end), text),))

    def above(self, node: ast.AST, *lines: str) -> Change:
        """New lines before a node's statement. A tab stands for one level of indentation."""
        statement = self.statement_of(node)
        at, indent = self.span(statement), self.lead(statement)
        if indent.strip():  # as in `if x: y`
            raise Unwritable
        level = "\t" if "\n\t" in self.project.files[at.file] else "    "
        text = "".join((line and indent + line.replace("\t", level)) + "\n" for line in lines)
        return Change((Replacement(Span(at.file, at.line, 0, at.line, 0), text),))

    def below(self, statement: ast.stmt, line: str) -> Change:
        """A new line after a statement, and after the comment on it."""
        at, indent = self.span(statement), self.lead(statement)
        end = (at.end_line, len(self.project.files[at.file].split("\n")[at.end_line - 1]))
        return Change((Replacement(Span(at.file, *end, *end), f"\n{indent}{line}"),))

    def rename(self, node: ast.expr, name: str) -> Change:
        """Give a name, or the last part of a dotted one, another spelling."""
        if isinstance(node, ast.Attribute):
            return self.replace(node, self.text(node).removesuffix(node.attr) + name)
        function, imported = self.sibling(node, name)
        return self.replace(node, function) + imported

    def sibling(self, node: ast.expr, name: str) -> tuple[str, Change]:
        """How to write another name from the module that `node` is from, and its import."""
        if isinstance(node, ast.Attribute):
            return f"{self.text(node.value)}.{name}", Change()
        if (origin := self.origin(node)) is None:
            raise Unwritable
        return self.imported(node, origin.rpartition(".")[0], name)

    def set_keyword(
        self, call: ast.Call, keyword: str, value: str, position: int | None = None
    ) -> Change:
        if (given := argument(call, keyword, position)) is not None:
            return self.replace(given, value)
        return self.add_argument(call, f"{keyword}={value}")

    def add_argument(self, call: ast.Call, text: str) -> Change:
        given: list[Located] = [*call.args, *call.keywords]
        last = max(given, key=lambda node: (node.lineno, node.col_offset), default=None)
        if last is None:
            return self.replace(call, self.text(call)[:-1] + f"{text})")
        lead = self.lead(last)
        return self.after(last, f", {text}" if lead.strip() else f",\n{lead}{text}")

    def imports(self, node: ast.AST) -> dict[str, str]:
        """For each name that a node's file imports, what it stands for."""
        return dict(_names_of(self.project.modules[self.project.place(node).file]))

    def origin(self, node: ast.expr) -> str | None:
        """The full name of something imported, as "numpy.load" is that of `np.load`."""
        if isinstance(node, ast.Attribute):
            parent = self.origin(node.value)
            return parent and f"{parent}.{node.attr}"
        return self.imports(node).get(node.id) if isinstance(node, ast.Name) else None

    def module(self, node: ast.AST, module: str) -> tuple[str, Change]:
        """How to write a module in a node's file, and the import that this takes."""
        known = [(name, full) for name, full in self.imports(node).items()]
        for name, full in sorted(known, key=lambda pair: -len(pair[1])):
            if f"{module}.".startswith(f"{full}."):
                return name + module.removeprefix(full), Change()
        top = module if module in _USUAL_IMPORTS else module.partition(".")[0]
        line = _USUAL_IMPORTS.get(top, f"import {top}")
        return line.split()[-1] + module.removeprefix(top), self._import(node, line)

    def imported(self, node: ast.AST, module: str, name: str) -> tuple[str, Change]:
        """The same for one name of a module."""
        known = (own for own, full in self.imports(node).items() if full == f"{module}.{name}")
        own = next(known, None)
        return (
            (own, Change()) if own else (name, self._import(node, f"from {module} import {name}"))
        )

    def unused_name(self, node: ast.AST, name: str) -> str:
        return self.unused_name(node, f"{name}_") if name in self._taken(node) else name

    def _taken(self, node: ast.AST) -> set[str]:
        nodes = ast.walk(self.project.modules[self.project.place(node).file])
        own = (
            getattr(n, "id", None) or getattr(n, "name", None) or getattr(n, "arg", "")
            for n in nodes
        )
        return {*filter(None, own), *self.imports(node)}

    def _import(self, node: ast.AST, line: str) -> Change:
        """It goes below the imports that come first, since code between them may set things up."""
        if line.split()[-1] in self._taken(node):
            raise Unwritable
        place = self.project.place(node)
        body = self.project.modules[place.file].body
        earlier = [
            n for n in body if isinstance(n, (ast.Import, ast.ImportFrom)) and n.lineno < place.line
        ]
        if not earlier:
            return self.above(next(n for n in body if not _is_text(n)), line, "")
        package = line.split()[1].partition(".")[0]
        same_form = [n for n in earlier if isinstance(n, ast.Import) == line.startswith("import")]
        kin = [n for n in same_form if ast.unparse(n).split()[1].partition(".")[0] == package]
        if package in sys.stdlib_module_names and same_form:
            return self.above(same_form[0], line)
        return self.below((kin or same_form or earlier)[-1], line)


class Unwritable(Exception):
    """The source has a form for which a writer knows no edit."""


def _is_text(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _names_of(module: ast.Module) -> Iterator[tuple[str, str]]:
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                yield (alias.asname, alias.name) if alias.asname else (top, top)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield alias.asname or alias.name, f"{node.module}.{alias.name}"
