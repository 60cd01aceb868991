"""Hold back changes to the Hugging Face Hub. Downloads go on as usual."""

from __future__ import annotations

import functools
import re
from concurrent.futures import Future
from typing import Any

from dryfit.guard.remote.mirror import Mirror
from dryfit.patching.patches import Function, wrap

_CHANGING = re.compile(
    r"(create|delete|upload|preupload|update|move|merge|duplicate|rename|add|set|copy|batch"
    r"|sync|comment|edit|restart|pause|super_squash|permanently)_"
)


def hold_back(mirror: Mirror, module: Any) -> None:
    for name in filter(_CHANGING.match, list(vars(module.HfApi))):
        wrap(module.HfApi, name, functools.partial(_pretend, mirror, module, name))
        if hasattr(module, name):  # the module's functions are methods bound at import
            setattr(module, name, getattr(module.api, name))


def _pretend(
    mirror: Mirror, module: Any, name: str, original: Function, api: Any, /, *args: Any, **kw: Any
) -> Any:
    repo = str(kw.get("repo_id") or (args[0] if args else "repository"))
    if not mirror.holds_back(f"hf://{repo}"):
        return original(api, *args, **kw)
    mirror.note(f"hf://{repo}")
    url = f"{api.endpoint}/{repo if repo.count('/') == 1 else 'dryfit/' + repo.replace('/', '-')}"
    result = None
    if name == "create_repo":
        result = module.RepoUrl(url, endpoint=api.endpoint)
    elif name in ("create_commit", "upload_file", "upload_folder", "delete_file", "delete_folder"):
        result = _commit(module, url, api.endpoint)
    if not kw.get("run_as_future"):
        return result
    future: Future[Any] = Future()
    future.set_result(result)
    return future


def _commit(module: Any, url: str, endpoint: str) -> Any:
    fields = {"commit_message": "", "commit_description": "", "oid": "0" * 40}
    if "_endpoint" in module.CommitInfo.__dataclass_fields__:
        fields["_endpoint"] = endpoint
    return module.CommitInfo(commit_url=f"{url}/commit/{fields['oid']}", **fields)
