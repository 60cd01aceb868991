"""How each array library spells the same operation."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from dryfit.evidence.graph import Shape
from dryfit.fixing.change import Change
from dryfit.fixing.writers.code import Code
from dryfit.source import flow

Library = Literal["torch", "numpy", "tensorflow", "keras"]

_BY_PACKAGE: dict[str, Library] = {
    "keras": "keras",
    "tensorflow": "tensorflow",
    "tf_keras": "tensorflow",
    "jax": "numpy",  # its arrays have NumPy's methods
    "flax": "numpy",
    "torch": "torch",
    "torchvision": "torch",
    "numpy": "numpy",
}
_FUNCTIONS = {"tensorflow": "tensorflow", "keras": "keras.ops"}


@dataclass(frozen=True)
class Array:
    """An expression whose value is an array of that library."""

    code: Code
    node: ast.expr
    library: Library

    @classmethod
    def in_model(cls, code: Code, node: ast.expr) -> Array:
        """The library is the framework that its line names, or else its file, or else any file."""
        on_line = _called_libraries(code, ast.walk(code.statement_of(node)))
        packages = [code.imports(n).values() for n in (node, *code.project.modules.values())]
        tops = [{name.partition(".")[0] for name in names} for names in packages]
        frameworks = (_BY_PACKAGE[p] for own in tops for p in _BY_PACKAGE if p in own - {"numpy"})
        named: list[Library] = [library for library in on_line if library != "numpy"]
        return cls(code, node, named[0] if named else next(frameworks, "numpy"))

    @classmethod
    def in_data(cls, code: Code, node: ast.expr) -> Array:
        """The library is that of the nearest call which the value comes from."""
        reached = (item.node for item in flow.flow(code.project, [node]))
        library: Library = next(_called_libraries(code, reached), "numpy")
        return cls(code, node, "numpy" if library == "keras" else library)

    def suffixed(self, text: str) -> Change:
        return self.code.replace(self.node, self.code.atom(self.node) + text)

    def passed_to(self, module: str, function: str, *arguments: object) -> Change:
        name, imported = self.code.module(self.node, module)
        listed = ", ".join(map(str, (self.code.text(self.node), *arguments)))
        return self.code.replace(self.node, f"{name}.{function}({listed})") + imported

    def applied(self, function: str, *arguments: object) -> Change:
        """A method, or where the library's arrays have none, the function of that name."""
        if self.library in _FUNCTIONS:
            return self.passed_to(_FUNCTIONS[self.library], function, *arguments)
        return self.suffixed(f".{function}({', '.join(map(str, arguments))})")

    def permuted(self, order: Shape) -> Change:
        if self.library in _FUNCTIONS:
            return self.applied("transpose", order)
        moved = [axis for axis, source in enumerate(order) if axis != source]
        if self.library == "torch" and len(moved) == 2:
            return self.applied("transpose", *moved)
        return self.applied("permute" if self.library == "torch" else "transpose", *order)

    def with_axis(self, axis: int, rank: int) -> Change:
        if self.library == "torch":
            return self.applied("unsqueeze", axis)
        return self.suffixed("[..., None]" if axis == rank > 1 else f"[{':, ' * axis}None]")

    def size(self, axis: int) -> tuple[str, Change]:
        """The text of an axis's size as the step runs, and the import that this takes."""
        if self.library in _FUNCTIONS:
            name, imported = self.code.module(self.node, _FUNCTIONS[self.library])
            return f"{name}.shape({self.code.text(self.node)})[{axis}]", imported
        read = f".size({axis})" if self.library == "torch" else f".shape[{axis}]"
        return self.code.atom(self.node) + read, Change()


def _called_libraries(code: Code, nodes: Iterable[ast.AST]) -> Iterator[Library]:
    for node in nodes:
        package = (code.origin(node.func) or "") if isinstance(node, ast.Call) else ""
        if library := _BY_PACKAGE.get(package.partition(".")[0]):
            yield library
