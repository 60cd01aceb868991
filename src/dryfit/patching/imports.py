"""Call back when the script has imported a module.

wrapt does this too, but takes a tenth of a second to import and cannot be taken out again.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Hook = Callable[[ModuleType], object]


def after_import(name: str, hook: Hook) -> None:
    """Call `hook` once with the module: now, if it has been imported already."""
    if sys.modules.get(name) is not None:
        hook(sys.modules[name])
        return
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    _finder.waiting.setdefault(name, []).append(hook)


def cancel(name: str, hook: Hook) -> None:
    if hook in _finder.waiting.get(name, ()):
        _finder.waiting[name].remove(hook)
    if not any(_finder.waiting.values()) and _finder in sys.meta_path:
        sys.meta_path.remove(_finder)


class _Finder:
    def __init__(self) -> None:
        self.waiting: dict[str, list[Hook]] = {}
        self._finding: set[str] = set()  # another library's finder may ask this one in turn

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if not self.waiting.get(name) or name in self._finding:
            return None
        self._finding.add(name)
        try:
            finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        finally:
            self._finding.discard(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(name, spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    """Passes for the module's own loader until the module runs."""

    def __init__(self, name: str, loader: Any) -> None:
        self._name, self._loader = name, loader

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: ModuleType) -> None:
        if module.__spec__ is not None:
            module.__spec__.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        for hook in _finder.waiting.pop(self._name, ()):
            hook(module)


_finder = _Finder()
