"""Bring samples to one shape, where they are loaded."""

from __future__ import annotations

import ast
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

from dryfit.diagnosis import repairs
from dryfit.diagnosis.words import BYTE_DECODERS
from dryfit.evidence.graph import Place, Shape
from dryfit.fixing.change import Change
from dryfit.fixing.writers import calls
from dryfit.fixing.writers.arrays import Array
from dryfit.fixing.writers.code import Code
from dryfit.fixing.writers.sites import field_of, path_of, sample_results, value_of
from dryfit.lineage.shapes import without
from dryfit.source.bindings import own_nodes
from dryfit.source.project import argument, called_name

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_CV2_FLAGS = {1: "IMREAD_GRAYSCALE", 3: "IMREAD_COLOR"}
_TF_DECODERS = ("decode_image", "decode_png", "decode_jpeg", "decode_bmp")
_DTYPES = {1: "uint8 int8", 2: "int16 uint16 float16", 4: "float32 int32", 8: "float64 int64"}
_RESIZED = "the odd images may be stretched to the usual size; if not, crop or pad them"
_CUT_OR_PADDED = "the odd samples may be {} at their end; if not, correct them at the source"


def convert_sample(repair: repairs.ConvertSample, code: Code) -> Iterator[Change]:
    usual = repair.usual
    channel_axis = next((n for n in (2, 0) if len(usual) == 3 and usual[n] in _MODES), None)
    channels, grid = _as_image(usual, channel_axis)
    odd = [_as_image(shape, channel_axis) for shape in repair.odd]
    if len(grid) == 2 and any(count != channels for count, _ in odd):
        is_lossless = all(count <= channels for count, _ in odd)
        assumes = "" if is_lossless else "the odd images' extra channels may be dropped"
        for change in _with_channels(repair, code, channels, channel_axis):
            yield replace(change, assumes=assumes)
    elif len(grid) == 2 and (images := list(_resized(code, repair.at, grid))):
        yield from (replace(change, assumes=_RESIZED) for change in images)
    elif all(len(shape) == len(usual) for shape in repair.odd):
        yield from _with_length(repair, code)


def turn_upright(repair: repairs.TurnUpright, code: Code) -> Iterator[Change]:
    for call in _opened_images(code, repair.at):
        name, imported = code.imported(call, "PIL", "ImageOps")
        yield code.replace(call, f"{name}.exif_transpose({code.text(call)})") + imported


def decode_as(repair: repairs.DecodeAs, code: Code) -> Iterator[Change]:
    """Several dtypes have the right width. The one that the file names most often comes first."""
    reached = (item.node for item in code.case.flow_of(code.case.inputs[0]))
    traced = calls.calls_of(code, repair.op) if repair.op else []
    written = (n for n in reached if isinstance(n, ast.Call) and called_name(n) in BYTE_DECODERS)
    for call in traced or itertools.islice(written, 1):
        given = argument(call, "dtype") or argument(call, "out_type", 1)
        old = given and re.search(r"u?(?:int|float)(\d+)", code.text(given))
        if given is None or not old:
            continue
        text = code.project.files[code.span(call).file]
        fitting = _DTYPES.get(int(int(old[1]) // 8 * repair.times), "").split()
        for dtype in sorted(fitting, key=lambda name: -len(re.findall(rf"\b{name}\b", text)))[:2]:
            yield code.replace(given, code.text(given).replace(old[0], dtype))


def _as_image(shape: Shape, channel_axis: int | None) -> tuple[int, Shape]:
    if len(shape) != 3:
        return 1, shape
    axis = channel_axis if channel_axis is not None else 2 if shape[2] in _MODES else None
    return (1, shape) if axis is None else (shape[axis], without(shape, axis))


def _opened_images(code: Code, at: Place | None) -> list[ast.Call]:
    """Those on that line, or else those of the whole project."""
    opened = [
        c for c in code.project.calls.get("open", []) if code.origin(c.func) == "PIL.Image.open"
    ]
    return [call for call in opened if code.project.place(call) == at] or opened


def _decoders(code: Code, *names: str) -> Iterator[ast.Call]:
    return (call for name in names for call in code.project.calls.get(name, []))


def _with_channels(
    repair: repairs.ConvertSample, code: Code, channels: int, axis: int | None
) -> Iterator[Change]:
    for call in _opened_images(code, repair.at):
        yield code.after(call, f'.convert("{_MODES[channels]}")')
    for call in _decoders(code, *_TF_DECODERS):
        if (code.origin(call.func) or "").startswith("tensorflow"):
            yield code.set_keyword(call, "channels", str(channels), 1)
    for call in _decoders(code, "read_image", "decode_image"):
        if (code.origin(call.func) or "").startswith("torchvision"):
            yield code.set_keyword(call, "mode", '"GRAY"' if channels == 1 else '"RGB"', 1)
    for call in _decoders(code, "imread"):
        if code.origin(call.func) == "cv2.imread" and channels in _CV2_FLAGS:
            flag = code.sibling(call.func, _CV2_FLAGS[channels])
            yield code.set_keyword(call, "flags", flag[0], 1) + flag[1]
    if axis is None or any(_as_image(shape, axis)[0] != 1 for shape in repair.odd):
        return
    for array in _loaded_arrays(repair, code):
        if array.library == "torch" and axis == 0:
            yield array.applied("expand", channels, -1, -1)
        elif array.library == "numpy":
            np, imported = code.module(array.node, "numpy")
            text = code.text(array.node)
            if axis == 2 and any(len(shape) == 2 for shape in repair.odd):
                text = f"{np}.atleast_3d({text})"
            yield code.replace(array.node, f"{np}.broadcast_to({text}, {repair.usual})") + imported


def _resized(code: Code, at: Place | None, grid: Shape) -> Iterator[Change]:
    for call in _decoders(code, "Resize"):
        size = argument(call, "size", 0)
        if size is not None and not isinstance(value_of(code, size), (ast.Tuple, ast.List)):
            yield code.replace(size, f"({code.text(size)}, {code.text(size)})")  # not one side only
    for call in _opened_images(code, at):
        yield code.after(call, f".resize({grid[::-1]})")
    for call in _decoders(code, *_TF_DECODERS):
        yield Array(code, call, "tensorflow").passed_to("tensorflow.image", "resize", grid)


def _with_length(repair: repairs.ConvertSample, code: Code) -> Iterator[Change]:
    """Cut and pad along the one axis that varies."""
    usual = repair.usual
    axes = {n for shape in repair.odd for n, size in enumerate(shape) if size != usual[n]}
    if len(axes) != 1:
        return
    axis = axes.pop()
    length, sizes = usual[axis], [shape[axis] for shape in repair.odd]
    cuts, pads = max(sizes) > length, min(sizes) < length
    done = " or ".join(["cut"] * cuts + ["padded with zeros"] * pads)
    cut = f"[{':, ' * axis}:{length}]" * cuts
    for array in _loaded_arrays(repair, code):
        statement = code.statement_of(array.node)
        name = code.text(statement.targets[0]) if isinstance(statement, ast.Assign) else ""
        change = array.suffixed(cut) if cuts else Change()
        if pads and (not name.isidentifier() or array.library not in ("numpy", "torch")):
            continue
        if pads:
            gap = f"0, {length} - {name}.shape[{axis}]"
            if array.library == "torch":
                module, widths = (
                    "torch.nn.functional",
                    f"({'0, 0, ' * (len(usual) - axis - 1)}{gap})",
                )
            else:
                pairs = (f"({gap if n == axis else '0, 0'})" for n in range(len(usual)))
                module, widths = "numpy", f"[{', '.join(pairs)}]" if usual[1:] else f"({gap})"
            function, imported = code.module(array.node, module)
            change += code.below(statement, f"{name} = {function}.pad({name}, {widths})") + imported
        yield replace(change, assumes=_CUT_OR_PADDED.format(done))


def _loaded_arrays(repair: repairs.ConvertSample, code: Code) -> Iterator[Array]:
    """The field in the result of the function that reads the file, or that makes the sample."""
    scopes = [code.scope_of(node) for node in code.nodes_at(repair.at)[:1]]
    reading = (
        n for scope in scopes for n in own_nodes(scope) if isinstance(n, (ast.Return, ast.Yield))
    )
    for end in dict.fromkeys((*reading, *sample_results(code))):
        path = path_of(repair.key)
        is_whole = isinstance(end.value and value_of(code, end.value), (ast.Tuple, ast.Dict))
        if (node := field_of(code, end.value, path if is_whole else [])) is not None:
            if (
                isinstance(node, ast.Call)
                and node.args
                and (code.origin(node.func) or "").startswith("torch.")
            ):
                node = node.args[0]  # as in `torch.from_numpy(signal)`
            yield Array.in_data(code, value_of(code, node))
