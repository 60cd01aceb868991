"""Hold back changes to the Hugging Face Hub, in the HTTP client that all of its calls share.

Reads go to the server. Every other request is answered here. A repository that the script has
written to, and that the server does not have, looks empty.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import json
import re
import sys
from typing import Any
from urllib.parse import urlsplit

from dryfit.guard.imports import when_imported
from dryfit.guard.remote import replies
from dryfit.guard.remote.mirror import Mirror
from dryfit.patching.patches import Function, wrap

_KIND = "(?P<kind>model|dataset|space|kernel|bucket)s"
_REPOSITORY_PATHS = (
    re.compile(rf"(?:/{_KIND})?/(?P<name>[^/]+/[^/]+?)(?:\.git)?(?P<rest>/(resolve|info/lfs)/.*)"),
    re.compile(rf"/api/{_KIND}/(?P<name>[^/]+/[^/]+)(?P<rest>.*)"),
)
_READING_POSTS = re.compile(r"/paths-info(/|$)|/oauth/")
_COMMIT = "0" * 40
# Inference only computes. A snapshot must not file a made-up commit in the user's real cache.
_LEFT_ALONE = (
    ("inference._client", "InferenceClient._inner_post"),
    ("_snapshot_download", "snapshot_download"),
    ("hf_api", "HfApi.resolve_revision"),
)
_is_left_alone = contextvars.ContextVar("is_left_alone", default=False)


def hold_back(mirror: Mirror, _: Any) -> None:
    """The package imports its modules only as they are needed."""
    patches = [
        ("utils._http", functools.partial(_guard_clients, mirror)),
        ("hf_api", functools.partial(_guard_api, mirror)),
        *((module, functools.partial(_leave_alone, name)) for module, name in _LEFT_ALONE),
    ]
    for module, patch in patches:
        when_imported(f"huggingface_hub.{module}", mirror.shared, patch)


def _guard_clients(mirror: Mirror, http: Any) -> None:
    hub = _Hub(mirror)

    def get_session(original: Function) -> Any:
        client = original()
        if "send" not in vars(client):
            wrap(client, "send", functools.partial(hub.send, client))
        return client

    wrap(http, "get_session", get_session)


def _leave_alone(name: str, module: Any) -> None:
    def call(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        token = _is_left_alone.set(True)
        try:
            return original(*args, **kwargs)
        finally:
            _is_left_alone.reset(token)

    with contextlib.suppress(AttributeError):  # not in every release
        wrap(module, name, call)


def _guard_api(mirror: Mirror, module: Any) -> None:
    def fill_bucket(original: Function, api: Any, /, bucket_id: str, **kwargs: Any) -> None:
        if mirror.lets_through(url := _url("bucket", bucket_id)):
            original(api, bucket_id, **kwargs)
        else:
            mirror.note(url)

    if hasattr(module.HfApi, "_batch_bucket_files"):  # it uploads through Xet's native client
        wrap(module.HfApi, "_batch_bucket_files", fill_bucket)
    for name in replies.tolerate_in(module.HfApi):
        if hasattr(getattr(module, name, None), "__self__"):  # a method that was bound at import
            setattr(module, name, getattr(module.api, name))


def _url(kind: str | None, name: str) -> str:
    return f"hf://{name}" if kind in (None, "model") else f"hf://{kind}s/{name}"


class _Hub:
    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self._upload_links = ""  # what the server has answered to allowed uploads of large files

    def send(self, client: Any, original: Function, request: Any, **options: Any) -> Any:
        send = functools.partial(original, request, **options)
        address = str(request.url).partition("?")[0]
        if _is_left_alone.get() or address in self._upload_links:
            return send()
        path = urlsplit(address).path
        found = next(filter(None, (each.search(path) for each in _REPOSITORY_PATHS)), None)
        kind, name, rest = found.group("kind", "name", "rest") if found else (None, "", "")
        if request.method in ("GET", "HEAD") or _READING_POSTS.search(path):
            is_made_up = name and self._mirror.differs_at(_url(kind, name))
            return _read_or_empty(send, request, name, rest) if is_made_up else send()
        body = _body(request)
        if path.endswith("/api/validate-yaml"):
            return _reply(request, {})
        if rest.startswith("/info/lfs/") and body.get("operation") == "download":
            return send()
        endpoint = re.sub(r"(.*)/api/.*", r"\1", address)
        if path.endswith(("/api/repos/create", "/api/repos/delete")):
            owner = body.get("organization") or _user(client, endpoint, request)
            kind, name = body.get("type"), f"{owner}/{body['name']}"
        url = _url(kind, name) if name else address
        # `hf://me/data` allows a repository of any kind by that name.
        if self._mirror.lets_through(url) or (name and self._mirror.lets_through(f"hf://{name}")):
            response = send()
            if rest.startswith("/info/lfs/"):
                self._upload_links += response.text
            return response
        self._mirror.note(url)
        if name:
            self._mirror.make_folder(url)
        replies.made_one_up()
        return _reply(request, _success(url.replace("hf:/", endpoint, 1), body))


def _body(request: Any) -> dict[str, Any]:
    try:
        return dict(json.loads(request.body if hasattr(request, "body") else request.content))
    except Exception:  # a stream, or not a JSON object
        return {}


def _user(client: Any, endpoint: str, request: Any) -> str:
    with contextlib.suppress(Exception):  # no token, or no server
        headers = {"authorization": request.headers["authorization"]}
        return str(client.get(f"{endpoint}/api/whoami-v2", headers=headers).json()["name"])
    return "user"


def _success(page: str, body: dict[str, Any]) -> dict[str, Any]:
    """The fields that callers look for, whichever request it was."""
    # A file that the server says to ignore is not sent, neither by Xet nor by LFS.
    ignored = {"uploadMode": "regular", "shouldIgnore": True}
    return {
        "url": page,
        "files": [{"path": file["path"], **ignored} for file in body.get("files", ())],
        "commitUrl": f"{page}/commit/{_COMMIT}",
        "commitOid": _COMMIT,
        "pullRequestUrl": f"{page}/discussions/1",
    }


def _read_or_empty(send: Function, request: Any, name: str, rest: str) -> Any:
    with contextlib.suppress(Exception):  # no server
        response = send()
        if response.status_code not in (401, 403, 404):
            return response
        response.close()
    action, *more = rest.strip("/").split("/")
    if action in ("", "revision"):
        return _reply(request, {"id": name, "sha": _COMMIT, "private": True, "siblings": []})
    if action == "refs":
        return _reply(request, {"branches": [], "converts": [], "tags": []})
    if action in ("paths-info", "commits") or (action == "tree" and len(more) <= 1):
        return _reply(request, [])
    return _reply(request, {}, 404, {"X-Error-Code": "EntryNotFound"})


def _reply(request: Any, body: Any, status: int = 200, headers: Any = ()) -> Any:
    """A response of the request's own library: httpx, or requests before huggingface_hub 1.0."""
    library = sys.modules[type(request).__module__.partition(".")[0]]
    if library.__name__ != "requests":
        return library.Response(status, json=body, headers=dict(headers), request=request)
    response = library.Response()
    response.status_code, response.request, response.url = status, request, request.url
    response._content, response._content_consumed = json.dumps(body).encode(), True
    response.headers.update(headers)
    return response
