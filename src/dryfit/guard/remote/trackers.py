"""Switch experiment trackers off, each in the way that its makers provide.

The variables reach every child process. The patches cover scripts that ask for the opposite.
"""

from __future__ import annotations

import functools
import os
from typing import Any

from dryfit.guard import notes
from dryfit.guard.imports import when_imported
from dryfit.guard.remote.mirror import Mirror
from dryfit.patching.patches import Function, wrap

_VARIABLES = {
    "CLEARML_OFFLINE_MODE": "1",
    "COMET_AUTO_LOG_DISABLE": "1",
    "COMET_ERROR_TRACKING_ENABLE": "false",
    "COMET_START_ONLINE": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "NEPTUNE_MODE": "debug",
    "SWANLAB_MODE": "disabled",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_MODE": "disabled",
}


def switch_off(shared: str, mirror: Mirror) -> None:
    os.environ.update(_VARIABLES)
    when_imported("comet_ml", shared, functools.partial(_disable_comet, shared))
    when_imported("neptune", shared, functools.partial(_disable_neptune, shared))
    clearml = "clearml.utilities.check_updates"
    when_imported(clearml, shared, functools.partial(_disable_clearml, shared))
    localise = functools.partial(_localise_mlflow, shared, mirror)
    when_imported("mlflow.tracking._tracking_service.registry", shared, localise)
    when_imported("mlflow.tracking._model_registry.registry", shared, localise)


def _forcing(shared: str, tracker: str, **forced: Any) -> Function:
    def call(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        notes.add(shared, f"{tracker} was switched off.")
        return original(*args, **kwargs | forced)

    return call


def _disable_comet(shared: str, comet: Any) -> None:
    for name in ("Experiment", "ExistingExperiment", "OfflineExperiment"):
        wrap(comet, f"{name}.__init__", _forcing(shared, "Comet", disabled=True))
    if hasattr(comet, "start"):
        wrap(comet, "start", _forcing(shared, "Comet", online=False, mode="create"))
        wrap(comet, "login", lambda *_, **__: None)


def _disable_neptune(shared: str, neptune: Any) -> None:
    for name in ("Run", "Model", "ModelVersion", "Project"):
        if hasattr(neptune, name):
            wrap(neptune, f"{name}.__init__", _forcing(shared, "Neptune", mode="debug"))


def _disable_clearml(shared: str, updates: Any) -> None:
    """Even offline, it tells its makers of each run when it asks for a newer version."""
    updates.CheckPackageUpdates._package_version_checked = True
    notes.add(shared, "ClearML was switched off.")


def _localise_mlflow(shared: str, mirror: Mirror, module: Any) -> None:
    """MLflow cannot be switched off, and scripts read their runs back, so it gets a new store."""

    def get_store(
        original: Function, registry: Any, store_uri: Any = None, *args: Any, **kw: Any
    ) -> Any:
        uri = str(store_uri or "")
        if "://" in uri and not uri.startswith("file:") and mirror.lets_through(uri):
            return original(registry, store_uri, *args, **kw)
        notes.add(shared, "MLflow logged to a throw-away store.")
        return original(registry, f"file://{shared}/mlruns")

    is_tracking = hasattr(module, "TrackingStoreRegistry")
    name = "TrackingStoreRegistry" if is_tracking else "ModelRegistryStoreRegistry"
    wrap(module, f"{name}.get_store", get_store)
