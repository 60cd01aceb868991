"""Answer S3 writes locally, below boto3 and s3fs, where every call passes."""

from __future__ import annotations

import asyncio
import io
import os
import shutil
import sys
from collections.abc import Iterable
from datetime import datetime, timezone
from typing import Any

from dryfit.guard.remote.mirror import Mirror
from dryfit.patching.patches import Function, wrap

Reply = dict[str, Any]

_READING = ("Get", "Head", "List", "Select", "CreateSession")
_TAG = '"dryfit"'


def hold_back(mirror: Mirror, botocore_client: Any) -> None:
    def call(original: Function, client: Any, operation_name: str, api_params: Reply) -> Any:
        reply = _answer(mirror, client, operation_name, api_params)
        if reply is None:
            return original(client, operation_name, api_params)
        if "Body" in reply:
            response = sys.modules["botocore.response"]
            reply["Body"] = response.StreamingBody(reply["Body"], reply["ContentLength"])
        return reply

    wrap(botocore_client, "BaseClient._make_api_call", call)


def hold_back_async(mirror: Mirror, aiobotocore_client: Any) -> None:
    async def call(original: Function, client: Any, operation_name: str, api_params: Reply) -> Any:
        reply = await asyncio.to_thread(_answer, mirror, client, operation_name, api_params)
        if reply is None:
            return await original(client, operation_name, api_params)
        if "Body" in reply:
            reply["Body"] = _AsyncBody(reply["Body"])
        return reply

    wrap(aiobotocore_client, "AioBaseClient._make_api_call", call)


def avoid_native_transfers(_: Mirror, transfer: Any) -> None:
    """With `boto3[crt]`, uploads would leave through C code and not through the client."""
    if hasattr(transfer, "_should_use_crt"):
        wrap(transfer, "_should_use_crt", lambda *_, **__: False)


def _answer(mirror: Mirror, client: Any, operation: str, request: Reply) -> Reply | None:
    """None where the request may go to the server."""
    if client.meta.service_model.service_name != "s3":
        return None
    bucket = f"s3://{request.get('Bucket', '')}"
    url = f"{bucket}/{request['Key']}" if "Key" in request else bucket
    if operation.startswith(_READING):
        path = mirror.find(url) if operation in ("GetObject", "HeadObject") else None
        return _read(path, operation, request) if path else None
    named = [f"{bucket}/{item['Key']}" for item in request.get("Delete", {}).get("Objects", [])]
    if mirror.lets_through(*named or [url]):
        return None
    for each in named or [url]:
        mirror.note(each)
        if operation in ("DeleteObject", "DeleteObjects") and not each.endswith("/"):
            mirror.delete(each)
    if not url.endswith("/"):  # a marker for a folder has no content
        _store(mirror, url, operation, request)
    return _success(request)


def _store(mirror: Mirror, url: str, operation: str, request: Reply) -> None:
    def part(number: int) -> str:
        return f"{mirror.place_for(url)}.{request['UploadId']}.{number}"

    if operation == "PutObject":
        _save(mirror.place_for(url), request.get("Body", b""))
    elif operation == "UploadPart":
        _save(part(request["PartNumber"]), request.get("Body", b""))
    elif operation == "CompleteMultipartUpload":
        parts = [part(item["PartNumber"]) for item in request["MultipartUpload"]["Parts"]]
        if all(map(os.path.exists, parts)):
            _join(mirror.place_for(url), parts)
    elif operation == "CopyObject":
        source = request["CopySource"]
        name = source if isinstance(source, str) else f"{source['Bucket']}/{source['Key']}"
        if (path := mirror.find(f"s3://{name.lstrip('/')}")) and path != mirror.path_of(url):
            shutil.copyfile(path, mirror.place_for(url))


def _save(path: str, body: Any) -> None:
    with open(path, "wb") as file:
        if hasattr(body, "read"):
            shutil.copyfileobj(body, file)
        else:
            file.write(body.encode() if isinstance(body, str) else body)


def _join(path: str, parts: Iterable[str]) -> None:
    with open(path, "wb") as file:
        for part in parts:
            with open(part, "rb") as piece:
                shutil.copyfileobj(piece, file)
            os.unlink(part)


def _success(request: Reply) -> Reply:
    """The fields that callers look for, whichever operation it was."""
    reply: Reply = {"ResponseMetadata": {"HTTPStatusCode": 200, "HTTPHeaders": {}}, "ETag": _TAG}
    reply["CopyObjectResult"] = reply["CopyPartResult"] = {"ETag": _TAG}
    reply["Deleted"] = request.get("Delete", {}).get("Objects", [])
    return reply | {"UploadId": os.urandom(8).hex()}


def _read(path: str, operation: str, request: Reply) -> Reply:
    size = os.path.getsize(path)
    first, _, last = request.get("Range", "0-").removeprefix("bytes=").partition("-")
    start = int(first) if first else max(0, size - int(last))
    stop = min(size, int(last) + 1) if first and last else size
    reply: Reply = _success(request) | {
        "ContentLength": max(0, stop - start),
        "ContentType": "binary/octet-stream",
        "LastModified": datetime.fromtimestamp(os.path.getmtime(path), timezone.utc),
        "Metadata": {},
    }
    if "Range" in request:
        reply["ContentRange"] = f"bytes {start}-{stop - 1}/{size}"
    if operation == "GetObject":
        with open(path, "rb") as file:
            file.seek(start)
            reply["Body"] = io.BytesIO(file.read(reply["ContentLength"]))
    return reply


class _AsyncBody:
    def __init__(self, content: io.BytesIO) -> None:
        self._content = content

    async def read(self, size: int | None = -1) -> bytes:
        return self._content.read(size)

    def close(self) -> None:
        self._content.close()

    async def __aenter__(self) -> _AsyncBody:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
