"""The user's modules as syntax trees, indexed by name."""

from __future__ import annotations

import ast
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property

from dryfit.evidence.graph import Place
from dryfit.source.config_files import entries_of

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
MODEL_METHODS = ("forward", "call", "__call__")  # run by calling the object itself


class Project:
    def __init__(self, files: Mapping[str, str]) -> None:
        self.files = files
        self.modules: dict[str, ast.Module] = {}
        self._parents: dict[ast.AST, ast.AST] = {}
        self._files: dict[ast.AST, str] = {}
        self._entries: list[tuple[str, ast.expr]] = []
        for path, text in files.items():
            entries = entries_of(path, text)
            if entries is None:
                self._parse(path, text)
                continue
            self._entries += entries
            self._files.update((node, path) for _, value in entries for node in ast.walk(value))

    def _parse(self, path: str, text: str) -> None:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                module = self.modules[path] = ast.parse(text)
        except (SyntaxError, ValueError, RecursionError):
            return
        for node in ast.walk(module):
            self._files[node] = path
            self._parents.update((child, node) for child in ast.iter_child_nodes(node))

    def parent(self, node: ast.AST) -> ast.AST | None:
        return self._parents.get(node)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while (above := self._parents.get(node)) is not None:
            yield (node := above)

    def place(self, node: ast.AST) -> Place:
        return Place(self._files[node], getattr(node, "lineno", 1))

    def nodes(self) -> Iterator[ast.AST]:
        return (node for module in self.modules.values() for node in ast.walk(module))

    def expressions_at(self, place: Place) -> list[ast.expr]:
        """The outermost expressions that start on a line, or else that span it."""
        module = self.modules.get(place.file)
        spanning = [
            node
            for node in (ast.walk(module) if module else ())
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
        for key, value in self._entries:
            found[key].append(value)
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
        key = text_of(keywords.get("dest")) or max(texts, key=len).lstrip("-").replace("-", "_")
        yield key, keywords["default"]
    elif (name.startswith("DEFINE_") or name == "register_buffer") and texts and call.args[1:]:
        yield texts[0], call.args[1]
    elif name == "dict" or name.endswith(("Namespace", "Config", "Args", "Params")):
        yield from ((key, value) for key, value in keywords.items() if key)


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
