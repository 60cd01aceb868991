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
from dryfit.fixing.writers.inputs import declared_grid
from dryfit.fixing.writers.sites import field_of, path_of, sample_results, value_of
from dryfit.lineage.shapes import without
from dryfit.source.bindings import own_nodes
from dryfit.source.project import argument, called_name

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_CV2_FLAGS = {1: "IMREAD_GRAYSCALE", 3: "IMREAD_COLOR"}
_TF_DECODERS = ("decode_image", "decode_png", "decode_jpeg", "decode_bmp")
_DTYPES = {1: "uint8 int8", 2: "int16 uint16 float16", 4: "float32 int32", 8: "float64 int64"}
_RESIZED = "the odd images may be stretched to the usual size; if not, crop or pad them"
_MIXED = "the two channels of the odd samples may be mixed into one"
_CUT_OR_PADDED = "the odd samples may be {} at their end; if not, correct them at the source"


def convert_sample(repair: repairs.ConvertSample, code: Code) -> Iterator[Change]:
    usual = repair.usual
    channel_axis = next((n for n in (2, 0) if len(usual) == 3 and usual[n] in _MODES), None)
    channels, grid = _as_image(usual, channel_axis)
    odd = [_as_image(shape, channel_axis) for shape in repair.odd]
    if (axis := _audio_channels(repair)) is not None:
        yield from (replace(change, assumes=_MIXED) for change in _as_mono(repair, code, axis))
    elif len(grid) == 2 and any(count != channels for count, _ in odd):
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
    counts = {_as_image(shape, axis)[0] for shape in repair.odd}
    for array in _loaded_arrays(repair, code) if axis is not None and counts in ({1}, {4}) else ():
        if counts == {4}:  # the last is the alpha channel
            yield from [array.suffixed("[..., :3]" if axis else "[:3]")] * (channels == 3)
        elif array.library == "torch" and axis == 0:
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
        if (code.origin(call.func) or "").startswith("tensorflow"):
            # `decode_image` gives no rank unless it is told that there are no animations.
            is_rankless = called_name(call) == "decode_image" and not argument(
                call, "expand_animations"
            )
            image = code.text(call)[:-1].rstrip(", \n") + ", expand_animations=False" * is_rankless
            tf, imported = code.module(call, "tensorflow.image")
            size_text = declared_grid(code, call) or grid
            yield code.replace(call, f"{tf}.resize({image}), {size_text})") + imported
    for call in _decoders(code, "imread"):
        if code.origin(call.func) == "cv2.imread":
            yield Array(code, call, "numpy").passed_to("cv2", "resize", grid[::-1])


def _audio_channels(repair: repairs.ConvertSample) -> int | None:
    """The axis on which the odd samples have two rows of a signal, where the rest have one."""
    signal = tuple(size for size in repair.usual if size != 1)
    for axis in (0, 1) if len(signal) == 1 else ():
        if all(len(s) == 2 and s[axis] == 2 and without(s, axis) == signal for s in repair.odd):
            return axis
    return None


def _as_mono(repair: repairs.ConvertSample, code: Code, axis: int) -> Iterator[Change]:
    for array in _loaded_arrays(repair, code):
        if repair.usual[1:]:
            yield array.applied("mean", axis, f"keepdim{'s' * (array.library != 'torch')}=True")
        else:
            step = f"{{0}} = {{0}}.mean({axis}) if {{0}}.ndim == 2 else {{0}}"
            yield _with_step(array, "", step)


def _with_length(repair: repairs.ConvertSample, code: Code) -> Iterator[Change]:
    """Cut and pad along the one axis that varies."""
    usual = repair.usual
    axes = {n for shape in repair.odd for n, size in enumerate(shape) if size != usual[n]}
    if len(axes) != 1:
        return
    axis = axes.pop()
    length, sizes = usual[axis], [shape[axis] for shape in repair.odd]
    cuts, pads = max(sizes) > length, min(sizes) < length
    assumes = _CUT_OR_PADDED.format(" or ".join(["cut"] * cuts + ["padded with zeros"] * pads))
    cut, gap = f"[{':, ' * axis}:{length}]" * cuts, f"0, {length} - {{0}}.shape[{axis}]"
    pairs = ", ".join(f"({gap if n == axis else '0, 0'})" for n in range(len(usual)))
    paddings = {
        "torch": ("torch.nn.functional", f"({'0, 0, ' * (len(usual) - axis - 1)}{gap})"),
        "numpy": ("numpy", f"[{pairs}]" if usual[1:] else pairs),
    }
    for array in _loaded_arrays(repair, code):
        if not pads:
            yield replace(array.suffixed(cut), assumes=assumes)
        elif array.library in paddings:
            module, widths = paddings[array.library]
            name, imported = code.module(array.node, module)
            step = f"{{0}} = {name}.pad({{0}}, {widths})"
            yield replace(_with_step(array, cut, step) + imported, assumes=assumes)


def _with_step(array: Array, suffix: str, step: str) -> Change:
    """A further line that works on a value, whose name stands for the `{0}` in it."""
    code, node = array.code, array.node
    statement = code.statement_of(node)
    if isinstance(statement, ast.Assign) and statement.value is node:
        line = code.below(statement, step.format(code.text(statement.targets[0])))
        return array.suffixed(suffix) + line if suffix else line
    if isinstance(node, ast.Name) and not suffix:
        return code.above(node, step.format(node.id))
    name = code.unused_name(node, "sample")
    value = code.atom(node) + suffix if suffix else code.text(node)
    return code.replace(node, name) + code.above(node, f"{name} = {value}", step.format(name))


def _loaded_arrays(repair: repairs.ConvertSample, code: Code) -> Iterator[Array]:
    """The field in the result of the function that reads the file, or that makes the sample."""
    is_training = code.case.failure.stage != "sample"  # then its own functions read no sample
    running = [code.project.function_at(at) for at in code.case.failure.at if is_training]
    scope = code.project.function_at(repair.at) if repair.at else None
    own = own_nodes(scope) if scope is not None and scope not in running else ()
    reading = (node for node in own if isinstance(node, (ast.Return, ast.Yield)))
    for end in dict.fromkeys((*reading, *sample_results(code))):
        path = path_of(repair.key)
        is_whole = isinstance(end.value and value_of(code, end.value), (ast.Tuple, ast.Dict))
        if (node := field_of(code, end.value, path if is_whole else [])) is not None:
            origin = code.origin(node.func) if isinstance(node, ast.Call) else None
            if isinstance(node, ast.Call) and node.args and (origin or "").startswith("torch."):
                node = node.args[0]  # as in `torch.from_numpy(signal)`
            yield Array.in_data(code, value_of(code, node))
