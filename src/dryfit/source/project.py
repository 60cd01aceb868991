"""The user's modules as syntax trees, indexed by name."""

from __future__ import annotations

import ast
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from dryfit.evidence.graph import Place
from dryfit.evidence.spans import Span
from dryfit.source.config_files import Entry, entries_of, is_settings_file
from dryfit.system.paths import slashed

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
MODEL_METHODS = ("forward", "call", "__call__")  # run by calling the object itself
_SETTERS = ("dict", "partial", "update", "replace", "set_defaults")


class Project:
    def __init__(self, files: Mapping[str, str], arguments: Sequence[str] = ()) -> None:
        self.files, self.arguments = files, arguments
        self.modules: dict[str, ast.Module] = {}
        self._parents: dict[ast.AST, ast.AST] = {}
        self._files: dict[ast.AST, str] = {}
        self._nodes: dict[str, list[ast.AST]] = {}  # of each module, outermost first
        self._expressions: dict[Place, list[ast.expr]] = {}
        self._functions: dict[Place, ast.AST | None] = {}
        for path, text in files.items():
            if not is_settings_file(path):
                self._parse(path, text)

    def _parse(self, path: str, text: str) -> None:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                module = self.modules[path] = ast.parse(text)
        except (SyntaxError, ValueError, RecursionError):
            return
        nodes: list[ast.AST] = [module]
        for node in nodes:
            for child in ast.iter_child_nodes(node):
                self._parents[child] = node
                nodes.append(child)
        self._nodes[path] = nodes
        self._files.update(dict.fromkeys(nodes, path))

    def parent(self, node: ast.AST) -> ast.AST | None:
        return self._parents.get(node)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while (above := self._parents.get(node)) is not None:
            yield (node := above)

    def place(self, node: ast.AST) -> Place:
        return Place(self._files[node], getattr(node, "lineno", 1))

    def statement(self, node: ast.AST) -> ast.stmt:
        return next(above for above in self.ancestors(node) if isinstance(above, ast.stmt))

    def has(self, node: ast.AST) -> bool:
        return node in self._files

    def span(self, node: Any) -> Span:
        file = self._files[node]
        lines = self._lines[file]
        start, end = (
            len(lines[line - 1].encode()[:offset].decode(errors="ignore"))
            for line, offset in (
                (node.lineno, node.col_offset),
                (node.end_lineno, node.end_col_offset),
            )
        )
        return Span(file, node.lineno, start, node.end_lineno, end)

    @cached_property
    def _lines(self) -> Mapping[str, list[str]]:
        return {path: self.files[path].split("\n") for path in self.modules}

    def function_at(self, place: Place) -> ast.AST | None:
        """The innermost function whose body holds a line, or else its module."""
        if place not in self._functions:
            around: list[ast.AST | None] = [self.modules.get(place.file)]
            around += [
                node
                for node in self._nodes.get(place.file, ())
                if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef))
                and node.body[0].lineno <= place.line <= (node.end_lineno or 0)
            ]
            self._functions[place] = around[-1]
        return self._functions[place]

    def modules_named(self, name: str) -> list[ast.Module]:
        tail = "/" + name.strip(".").replace(".", "/")
        ends = (f"{tail}.py", f"{tail}/__init__.py")
        return [tree for path, tree in self.modules.items() if f"/{slashed(path)}".endswith(ends)]

    def bases(self, kind: ast.ClassDef) -> list[ast.ClassDef]:
        """The project's own classes that a class inherits from, nearest first."""
        found = [kind]
        for child in found:
            names = (getattr(base, "attr", None) or getattr(base, "id", "") for base in child.bases)
            parents = (node for name in names for node in self.definitions.get(name, ()))
            found += [n for n in parents if isinstance(n, ast.ClassDef) and n not in found]
        return found[1:]

    @cached_property
    def entries(self) -> list[Entry]:
        """The numbers in the settings files that the script read."""
        files = ((path, text) for path, text in self.files.items() if is_settings_file(path))
        return [entry for path, text in files for entry in entries_of(path, text)]

    @cached_property
    def sections(self) -> set[object]:
        """The keys that hold other keys."""
        tables = (key for key, values in self.keyed.items() if ast.Dict in map(type, values))
        return {*tables, *(key for entry in self.entries for key in entry.path[:-1])}

    @cached_property
    def calls_by_end(self) -> Mapping[tuple[str, int | None, int | None], ast.Call]:
        calls = (call for named in self.calls.values() for call in named)
        return {(self._files[call], call.end_lineno, call.end_col_offset): call for call in calls}

    def nodes(self) -> Iterator[ast.AST]:
        return (node for nodes in self._nodes.values() for node in nodes)

    def expressions_at(self, place: Place) -> list[ast.expr]:
        """The outermost expressions that start on a line, or else that span it."""
        if place not in self._expressions:
            self._expressions[place] = self._find_expressions(place)
        return self._expressions[place]

    def _find_expressions(self, place: Place) -> list[ast.expr]:
        spanning = [
            node
            for node in self._nodes.get(place.file, ())
            if isinstance(node, ast.expr)
            and node.lineno <= place.line <= (node.end_lineno or 0)
            and not isinstance(getattr(node, "ctx", None), ast.Store)
        ]
        chosen = [node for node in spanning if node.lineno == place.line] or spanning
        return [node for node in chosen if self.parent(node) not in chosen]

    def calls_at(self, place: Place) -> list[ast.Call]:
        """Outermost first."""
        nodes = (node for top in self.expressions_at(place) for node in ast.walk(top))
        return [node for node in nodes if isinstance(node, ast.Call)]

    @cached_property
    def calls(self) -> Mapping[str, list[ast.Call]]:
        found = defaultdict(list)
        for node in self.nodes():
            if isinstance(node, ast.Call):
                found[called_name(node)].append(node)
        return found

    @cached_property
    def definitions(self) -> Mapping[str, list[ast.FunctionDef | ast.ClassDef]]:
        found = defaultdict(list)
        for node in self.nodes():
            if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
                found[node.name].append(node)
        return found

    @cached_property
    def keyed(self) -> Mapping[str, list[ast.expr]]:
        """Every value that could be read as `something.key` or `something["key"]`."""
        found = defaultdict(list)
        for node in self.nodes():
            for key, value in self._keyed_by(node):
                found[key].append(value)
        return found

    def places_of_key(self, key: str) -> list[Place]:
        return [self.place(value) for value in self.keyed.get(key, ())]

    def _keyed_by(self, node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
        if isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value is not None:
            in_class = isinstance(self.parent(node), ast.ClassDef)
            for whole in node.targets if isinstance(node, ast.Assign) else [node.target]:
                for target, value in _paired(whole, node.value):
                    if isinstance(target, ast.Attribute):
                        yield target.attr, value
                    elif isinstance(target, ast.Name) and in_class:
                        yield target.id, value
                    elif isinstance(target, ast.Subscript) and (key := text_of(target.slice)):
                        yield key, value
        elif isinstance(node, ast.Dict):
            pairs = zip(map(text_of, node.keys), node.values, strict=True)
            yield from ((key, value) for key, value in pairs if key)
        elif isinstance(node, ast.Call):
            yield from _keyed_by_call(node)


def _keyed_by_call(call: ast.Call) -> Iterator[tuple[str, ast.expr]]:
    name, keywords = called_name(call), {word.arg: word.value for word in call.keywords}
    texts = [text for text in map(text_of, call.args) if text]
    if name in ("add_argument", "option") and texts and "default" in keywords:
        yield option_key(call), keywords["default"]
    elif (name.startswith("DEFINE_") or name == "register_buffer") and texts and call.args[1:]:
        yield texts[0], call.args[1]
    elif name in _SETTERS or name.endswith(("Namespace", "Config", "Args", "Params")):
        yield from ((key, value) for key, value in keywords.items() if key)


def option_key(call: ast.Call) -> str:
    """The name under which argparse or Click stores an option."""
    flags = [text for text in map(text_of, call.args) if text]
    flag = next((text for text in flags if text.startswith("--")), "".join(flags[:1]))
    return text_of(argument(call, "dest")) or flag.lstrip("-").replace("-", "_")


def _paired(target: ast.expr, value: ast.expr) -> Iterator[tuple[ast.expr, ast.expr]]:
    if not isinstance(target, (ast.Tuple, ast.List)):
        yield target, value
    elif isinstance(value, (ast.Tuple, ast.List)) and len(value.elts) == len(target.elts):
        yield from zip(target.elts, value.elts, strict=True)
    else:
        yield from ((part, value) for part in target.elts)


def called_name(node: ast.AST) -> str:
    """The last name of the function that a node calls; empty if it is no call."""
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "attr", None) or getattr(function, "id", "")


def text_of(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def argument(call: ast.Call, keyword: str, position: int | None = None) -> ast.expr | None:
    named = next((word.value for word in call.keywords if word.arg == keyword), None)
    positional = call.args[position] if position is not None and position < len(call.args) else None
    return named or positional
