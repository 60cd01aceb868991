"""Name a model's modules, and remember where each was built."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from dryfit.evidence.graph import Layer, Tensor
from dryfit.frameworks.torch import private, translate
from dryfit.tracing.failure.error_notes import note_on
from dryfit.tracing.graph import arrays
from dryfit.tracing.graph.recorder import Call
from dryfit.tracing.graph.scopes import Constructions
from dryfit.tracing.session import Session
from dryfit.tracing.side_table import SideTable


class ModuleLayers:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._built = Constructions()
        self._layers: SideTable[Layer] = SideTable()
        session.patches.wrap(torch.nn.Module, "__init__", self._note_construction)
        session.patches.wrap(torch.nn.Module, "load_state_dict", self._blame_checkpoint)

    def _note_construction(self, original: Any, module: Any, /, *args: Any, **kwargs: Any) -> None:
        """A wrong width is fixed where the layer was built, which no traceback shows."""
        self._built.note(module)
        original(module, *args, **kwargs)

    def name_layers(self, module: Any) -> None:
        for name, part in torch.nn.Module.named_modules(module):
            self.describe(part, name.replace(private.COMPILED_PREFIX, ""))
            # A copied layer was never constructed, so it takes the place of its owner.
            for child in part.children():
                self._built.inherit(child, part)

    def describe(self, module: Any, name: str = "") -> Layer:
        known = self._layers.get(module)
        if known is not None:
            return known
        kind, (built_at, scopes) = type(module).__name__, self._built.of(module)
        plumbing = isinstance(module, torch.nn.Sequential) or kind.endswith("Loss")
        built_in = is_built_in(module) and not plumbing
        arguments = translate.constructor_arguments(module) if built_in else {}
        return self._layers.set(module, Layer(name, kind, built_at, arguments, built_in, scopes))

    def by_id(self, identity: str) -> Layer | None:
        return next((layer for m, layer in self._layers.items() if str(id(m)) == identity), None)

    def _blame_checkpoint(self, original: Any, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        """The error lists names and shapes as text; the layers behind them are known only here."""
        try:
            with self._session.recorder.paused():
                return original(module, *args, **kwargs)
        except RuntimeError as error:
            with self._session.bookkeeping("describing a checkpoint"):
                if pairs := self._misfits(module, args[0] if args else kwargs["state_dict"]):
                    note_on(error).phase = "load"
                    self._session.failures.blame(
                        error, Call("load_state_dict", "checkpoint", pairs)
                    )
            raise

    def _misfits(self, module: Any, saved: Mapping[str, Any]) -> list[Tensor]:
        pairs: list[Tensor] = []
        parts = dict(module.named_modules())
        for name, weight in module.state_dict().items():
            other = saved.get(name)
            if arrays.is_array(other) and arrays.shape_of(other) != arrays.shape_of(weight):
                path = name.rpartition(".")[0]
                layer = self.describe(parts[path], path) if path in parts else None
                stored = Tensor(arrays.shape_of(other), role="saved", name=name)
                pairs += [weight_of(weight, name, layer), stored]
        return pairs


def weight_of(array: Any, name: str, layer: Layer | None) -> Tensor:
    shape, dtype = arrays.shape_of(array), arrays.dtype_of(array)
    return Tensor(shape, dtype, role="parameter", name=name, layer=layer, learned=True)


def is_built_in(module: Any) -> bool:
    return bool(type(module).__module__.startswith("torch.nn."))
