"""Weights & Biases: runs are disabled, sweeps stay in this process, and `Api` only reads."""

from __future__ import annotations

import contextlib
import functools
import json
import math
import os
import re
import sys
from typing import Any

from dryfit.guard import notes
from dryfit.guard.imports import when_imported
from dryfit.guard.remote import replies
from dryfit.guard.remote.mirror import Mirror
from dryfit.patching.patches import Function, wrap

_READING_REQUESTS = ("read_", "download_", "features_", "auth_")
_MUTATION = re.compile(r"(^|})\s*mutation\b", re.MULTILINE)


def hold_back(mirror: Mirror, wandb: Any) -> None:
    if not hasattr(wandb, "init"):  # the `wandb` folder of logs, imported as a namespace package
        return
    sweeps = _Sweeps(mirror.shared, wandb)
    wrap(wandb, "init", sweeps.init)
    wrap(wandb, "login", lambda *_, **__: True)
    wrap(wandb, "sweep", sweeps.create)
    for owner in (wandb, wandb.wandb_agent):
        wrap(owner, "agent", sweeps.run_agent)
    for module, patch in (
        ("wandb.sdk.lib.service.service_connection", _guard_service),
        ("wandb.sdk.lib.gql_request", _guard_graphql),
        ("wandb.apis.public", _tolerate_replies),
    ):
        when_imported(module, mirror.shared, functools.partial(patch, mirror.shared))
    replies.tolerate_in(wandb.Artifact)


class _Sweeps:
    def __init__(self, shared: str, wandb: Any) -> None:
        self._shared, self._wandb = shared, wandb
        self._values: dict[str, Any] = {}  # of the sweep whose function is running

    def init(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        notes.add(self._shared, "Weights & Biases was switched off.")
        run = original(*args, **kwargs | {"mode": "disabled"})
        if self._values:  # as in a real sweep, the script's own values cannot replace these
            run.config.merge_locked(self._values, "sweep", _allow_val_change=True)
        return run

    def create(self, _: Function, /, sweep: Any, *__: Any, **___: Any) -> str:
        definition = sweep() if callable(sweep) else sweep
        sweep_id = os.urandom(4).hex()
        with open(self._file(sweep_id), "w", encoding="utf-8") as file:  # for agents elsewhere
            json.dump(_first_value({"parameters": definition.get("parameters", {})}), file)
        notes.add(self._shared, "No Weights & Biases sweep was created.")
        return sweep_id

    def run_agent(
        self, _: Function, /, sweep_id: str, function: Function | None = None, *__: Any, **___: Any
    ) -> None:
        say = functools.partial(notes.add, self._shared)
        if function is None:
            say("The Weights & Biases agent was not started, so the sweep's program did not run.")
            return
        if is_known := os.path.exists(self._file(sweep_id)):
            with open(self._file(sweep_id), encoding="utf-8") as file:
                self._values = json.load(file)
            say(f"Only one configuration of the sweep ran: {json.dumps(self._values)}.")
        else:
            say(f"No configuration of the sweep {sweep_id} ran: only the server has them.")
        try:
            function()
        except (KeyError, AttributeError) as error:
            if is_known:
                raise
            say(f"The rest of the sweep's function did not run without a configuration: {error!r}.")
        finally:
            self._values = {}
        self._wandb.finish()

    def _file(self, sweep_id: str) -> str:
        return os.path.join(self._shared, f"sweep-{sweep_id.rpartition('/')[2]}.json")


def _first_value(parameter: dict[str, Any]) -> Any:
    """A value that the sweep could give: the first of a list, or the low end of a range."""
    if "parameters" in parameter:
        return {name: _first_value(each) for name, each in parameter["parameters"].items()}
    if "value" in parameter or "values" in parameter:
        return parameter["value"] if "value" in parameter else parameter["values"][0]
    distribution = parameter.get("distribution", "")
    value = parameter.get("min", parameter.get("mu", 0.0))
    value = float(value) if isinstance(value, str) else value  # YAML reads 1e-4 as text
    if "log" in distribution and not distribution.endswith("_values"):
        value = math.exp(-value if distribution.startswith("inv_") else value)
    if distribution.startswith("q_"):
        step = parameter.get("q", 1)
        value = math.ceil(value / step) * step
    return value


def _guard_service(shared: str, module: Any) -> None:
    """`Api` sends its requests through a helper process."""

    def is_read(request: Any) -> bool:
        kind = request.WhichOneof("request") or ""
        if kind == "graphql_request":
            return not _MUTATION.search(request.graphql_request.query)
        return kind.startswith(_READING_REQUESTS)

    def ask(original: Function, connection: Any, api_request: Any, *args: Any, **kw: Any) -> Any:
        if is_read(api_request):
            return original(connection, api_request, *args, **kw)
        _note_change(shared)
        response = sys.modules["wandb.proto.wandb_api_pb2"].ApiResponse()
        with contextlib.suppress(AttributeError):  # older releases send GraphQL themselves
            response.graphql_response.data_json = "{}"
        return response

    def publish(original: Function, connection: Any, api_request: Any) -> None:
        if is_read(api_request):
            original(connection, api_request)

    for name, wrapper in (("api_request", ask), ("api_publish", publish)):
        if hasattr(module.ServiceConnection, name):
            wrap(module.ServiceConnection, name, wrapper)


def _guard_graphql(shared: str, module: Any) -> None:
    def execute(original: Function, session: Any, document: Any, *args: Any, **kw: Any) -> Any:
        if all(getattr(part, "operation", "") != "mutation" for part in document.definitions):
            return original(session, document, *args, **kw)
        _note_change(shared)
        return module.ExecutionResult(data={})

    wrap(module, "GraphQLSession.execute", execute)


def _note_change(shared: str) -> None:
    notes.add(shared, "Held back a change through the Weights & Biases API.")
    replies.made_one_up()


def _tolerate_replies(_: str, public: Any) -> None:
    for cls in {each for each in vars(public).values() if isinstance(each, type)}:
        if cls.__module__.startswith("wandb."):
            replies.tolerate_in(cls)
