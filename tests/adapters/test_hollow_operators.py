"""A hollow call fails, or gives a shape and dtype, exactly where the real one does."""

import json
import subprocess
import sys

import pytest
from running import environment

pytestmark = pytest.mark.framework

# Each call on good operands. The test then spoils one operand's shape, dtype or ids at random.
CALLS = [
    "F.linear(t(4, 6), t(5, 6), t(5))",
    "t(2, 3, 4) @ t(4, 5)",
    "torch.einsum('bij,bjk->bik', t(2, 3, 4), t(2, 4, 5))",
    "t(4, 6) + t(6) * t(4, 1)",
    "t(4, 6).add_(t(6))",
    "t(6, 4).T * t(4, 6)",
    "torch.where(t(4, 6) > 0.5, t(4, 6), t(6))",
    "torch.cat([t(4, 6), t(4, 2)], 1)",
    "torch.stack([t(4, 6), t(4, 6)])",
    "t(4, 6, 2).transpose(0, 1).reshape(12, 4)",
    "t(4, 6, 2).mean((0, 2))",
    "t(4, 6).max(1)",
    "t(4, 6).topk(5)",
    "F.conv2d(t(2, 4, 5, 5), t(6, 2, 3, 3), t(6), stride=2, groups=2)",
    "F.conv1d(t(2, 4, 3), t(6, 4, 3))",
    "F.conv_transpose2d(t(2, 4, 2, 2), t(4, 3, 2, 2), t(3), stride=2)",
    "F.max_pool2d(t(2, 3, 3, 3), 3)",
    "F.adaptive_avg_pool2d(t(2, 3, 4, 4), 2)",
    "F.interpolate(t(2, 3, 4, 4), scale_factor=2, mode='bilinear')",
    "F.pad(t(2, 3, 3), (2, 2), mode='reflect')",
    "F.batch_norm(t(2, 3, 4), t(3), t(3), t(3), t(3), training=True)",
    "F.group_norm(t(2, 4, 3), 2, t(4), t(4))",
    "F.layer_norm(t(2, 6), (6,), t(6), t(6))",
    "F.scaled_dot_product_attention(t(2, 2, 3, 4), t(2, 2, 5, 4), t(2, 2, 5, 4), t(3, 5))",
    "F.embedding(ids(5, 2, 3), t(5, 4))",
    "F.embedding_bag(ids(5, 2, 3), t(5, 4))",
    "F.embedding_bag(ids(5, 6), t(5, 4), torch.tensor([0, 2, 2]), mode='sum')",
    "F.grouped_mm(t(6, 8), t(2, 8, 8), offs=torch.tensor([2, 6]).int())",
    "F.cross_entropy(t(4, 5), ids(5, 4), t(5))",
    "F.cross_entropy(t(2, 5, 3, 3), ids(5, 2, 3, 3))",
    "F.binary_cross_entropy_with_logits(t(4, 2), t(4, 2))",
    "F.mse_loss(t(4, 2), t(4, 2))",
    "t(5, 4)[ids(5, 3)]",
    "t(5, 4)[ids(5, 3), ids(4, 3)]",
    "t(5, 4)[ids(2, 5).bool()]",
    "t(5, 4).index_put_((ids(5, 3),), t(3, 4))",
    "t(5, 4).index_select(1, ids(4, 3))",
    "t(5, 4).index_add(0, ids(5, 3), t(3, 4))",
    "t(5, 4).gather(1, ids(4, 5, 2))",
    "t(5, 4).scatter_add(1, ids(4, 5, 2), t(5, 2))",
    "t(3, 4).masked_scatter(ids(1, 3, 1) == 0, t(12))",
    "torch.nn.GRU(4, 3, 2, batch_first=True)(t(2, 5, 4), t(2, 2, 3))",
    "torch.nn.LSTM(4, 3, bidirectional=True, proj_size=2)(t(5, 2, 4))",
]
COMPARISON = """
import json, random, sys, warnings
import torch
import torch.nn.functional as F
from dryfit.frameworks.torch.hollow import calls, marks, operators
from dryfit.frameworks.torch.hollow.signatures import tensors_in

warnings.simplefilter("ignore")
marks.install()
calls.SMALL = operators.SMALL = -1
hollow = calls.HollowCalls(lambda: None)
hollow.in_a_model = True

class Hollow(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, _, args=(), kwargs=None):
        tensors = tensors_in((*args, *(kwargs or {}).values()))
        found, name = [*map(marks.mark_of, tensors)], function.__name__
        if not any(found) or name in ("__get__", "size", "dim"):
            return function(*args, **kwargs or {})
        return hollow.run(function, name, args, kwargs or {}, tensors, found)

def outcome(text, seed, is_hollow):
    luck = random.Random(seed)
    spoilt, made = luck.randrange(text.count("t(") + text.count("ids(")) if seed else -1, []

    def sized(sizes):
        made.append(sizes := list(sizes))
        how = luck.choice("shrink grow one none drop add value".split())
        how = how if len(made) == spoilt + 1 else ""
        axis = luck.randrange(len(sizes))
        changed = {"shrink": [sizes[axis] - 1], "grow": [sizes[axis] + 1], "one": [1], "none": [0]}
        changed |= {"drop": [], "add": [2, sizes[axis]]}
        sizes[axis : axis + 1] = changed.get(how, [sizes[axis]])
        return sizes, how == "value"

    def t(*sizes):
        sizes, is_odd = sized(sizes)
        tensor = torch.full(sizes, 0.7, dtype=torch.float64 if is_odd else torch.float32)
        if is_hollow:
            marks.mark_derived(tensor)
        return tensor

    def ids(limit, *sizes):
        sizes, is_odd = sized(sizes)
        return torch.full(sizes, luck.choice([limit, -1, -100]) if is_odd else limit - 1)

    try:
        with Hollow():
            result = eval(text, globals() | {"t": t, "ids": ids})
    except Exception:
        return "fails"
    return [(list(tensor.shape), str(tensor.dtype)) for tensor in tensors_in((result,))]

differences, failures = {}, 0
for text in json.loads(sys.argv[1]):
    assert outcome(text, 0, False) != "fails", text
    for seed in range(40):
        real = outcome(text, seed, False)
        failures += real == "fails"
        for _ in range(2):  # the second is remembered
            if (skipped := outcome(text, seed, True)) != real:
                differences[text] = (seed, real, skipped)
print(json.dumps([differences, failures, len(hollow._remembered)]))
"""


def printed_by(program, *arguments):
    words = [sys.executable, "-c", program, *arguments]
    done = subprocess.run(words, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_hollow_calls_agree_with_real_ones():
    differences, failures, remembered = printed_by(COMPARISON, json.dumps(CALLS))
    assert differences == {}
    assert failures > 10 * len(CALLS) and remembered > len(CALLS)


SUPPRESSION = """
import json, torch
from dryfit.frameworks.torch.hollow import marks, operators

seen = []

@torch.library.custom_op("torchvision::nms", mutates_args=())
def nms(boxes: torch.Tensor, scores: torch.Tensor, threshold: float) -> torch.Tensor:
    seen.append([len(boxes), len(scores)])
    return scores.argsort(descending=True)[:2]

marks.install()
boxes, scores = torch.ones(5_000, 4), torch.arange(5_000.0)
with operators.SkippingOperators():
    nms(boxes, scores, 0.5)
    marks.mark_derived(scores)
    kept = nms(boxes, scores, 0.5)
    nms(boxes[1:], scores, 0.5)
print(json.dumps([seen, kept.tolist()]))
"""


def test_suppression_is_cut_short_only_on_stand_ins_that_fit():
    seen, kept = printed_by(SUPPRESSION)
    assert seen == [[5_000, 5_000], [500, 500], [4_999, 5_000]]
    assert kept == [4_999, 4_998]
