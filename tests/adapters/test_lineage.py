"""Each adapter's translation, judged by where it leads each axis of an operator's result."""

import json
import subprocess
import sys

import pytest
from running import environment_for

pytestmark = pytest.mark.framework

HARNESS = """
import json, pathlib, sys
from dryfit import frameworks
from dryfit.lineage.axes import Axis, follow

pathlib.Path("plan.json").write_text("{}")
frameworks.begin(".", main=True)
recorder = frameworks._sessions[0].recorder

def endings(array):
    tensor = recorder.entry(array).tensor
    trails = [follow(Axis(tensor, n)) for n in range(len(tensor.shape))]
    return [f"{t.ending}:{t.origin.index}" if t.ending == "data" else t.ending for t in trails]

def run(x, names):
    recorder.label(x, None)
    print(json.dumps({e: endings(eval(e, {**names, "x": x})) for e in json.loads(sys.argv[1])}))
"""
B, H, W, C = (f"data:{axis}" for axis in range(4))

# `x` is [2, 6, 8, 3]. Each expression is given with the origin of each axis of its result.
SHARED = {
    "x.reshape(2, 48, 3)": [B, "merged", C],
    "x.sum(1)[:, 1:, None]": [B, W, "inserted", C],
    "x * x[0]": [B, H, W, C],
}
TORCH = SHARED | {
    "x.permute(0, 3, 1, 2).flatten(2).mT": [B, "merged", C],
    "nn.MaxPool2d(2)(nn.Conv2d(6, 5, 3, padding=1)(x))": [B, "made", W, C],
    "nn.Linear(3, 7)(x)": [B, H, W, "made"],
    "torch.cat([x, x], -1)": [B, H, W, "joined"],
    "torch.stack([x, x], 1)": [B, "stacked", H, W, C],
    "x[x[:, 0, 0, 0] > 0]": ["selected", H, W, C],
    "torch.einsum('bhwc,bvwc->bvh', x, x[:, :4])": [B, H, H],
    "einops.rearrange(x, 'b h w c -> c b (h w)')": [C, B, "merged"],
    "nn.GRU(3, 5, batch_first=True)(x[:, 0])[1]": ["created", B, "made"],
    "nn.MultiheadAttention(3, 1, batch_first=True)(*[x[:, 0]] * 3)[0]": [B, W, C],
    "nn.Embedding(9, 4)(x[:, 0].long())": [B, W, C, "made"],
    "nn.functional.one_hot(x[:, 0].long(), 9)": [B, W, C, "created"],
    "nn.functional.interpolate(x, scale_factor=2)": [B, H, W, C],
    "x[:, x[0, :, 0, 0] > 0]": [B, "selected", W, C],
    "einops.rearrange(x.reshape(2, 6, 4, 2, 3), 'b h a w c -> b h c (a w)')": [B, H, C, W],
    "x.new_zeros(5, 6, 8, 3).index_add(0, torch.arange(2), x)": ["created", H, W, C],
    "torch.zeros(2, 9, 8, 3).scatter_add(1, x.long(), x)": [B, "created", W, C],
    "x.index_select(3, x[0, 0, :, 0].long())": [B, H, W, W],
    "nn.functional.scaled_dot_product_attention(x, x[:, :, :4], x[:, :, :4, :2])": [B, H, W, C],
    "torch.fft.rfft(x)": ["unknown"] * 4,
}
TENSORFLOW = {
    "tf.reshape(x, (2, 48, 3))": [B, "merged", C],
    "tf.reduce_sum(x, 1)[:, 1:, None]": [B, W, "inserted", C],
    "tf.transpose(x, (0, 3, 1, 2))": [B, C, H, W],
    "tf.nn.conv2d(x, tf.ones((3, 3, 3, 5)), 2, 'SAME')": [B, H, W, "made"],
    "tf.concat([x, x], -1)": [B, H, W, "joined"],
    "tf.boolean_mask(x, x[:, 0, 0, 0] > 0)": ["selected", H, W, C],
    "tf.einsum('bhwc,bhwd->bcd', x, x)": [B, C, C],
    "tf.one_hot(tf.cast(x[:, 0], tf.int32), 9)": [B, W, C, "created"],
    "layers.Dense(7)(layers.GlobalAveragePooling2D()(x))": [B, "made"],
    "layers.LSTM(5, return_sequences=True)(x[:, 0])": [B, W, "made"],
    "layers.Flatten()(layers.Permute((3, 1, 2))(x))": [B, "merged"],
    "layers.RepeatVector(4)(x[:, 0, 0])": [B, "created", C],
    "layers.Add()([layers.ZeroPadding2D(1)(x)] * 2)": [B, H, W, C],
    "layers.UpSampling2D(2)(x)": [B, H, W, C],
    "layers.Embedding(9, 4)(tf.cast(x[:, 0], tf.int32))": [B, W, C, "made"],
    "tf.signal.rfft(x)": ["unknown"] * 4,
}
JAX = SHARED | {
    "jax.lax.scan(lambda c, row: (c, row[1:].sum(1)), 0.0, x)[1]": [B, H, C],
    "x.transpose(0, 3, 1, 2)": [B, C, H, W],
    "jnp.concatenate([x, x], -1)": [B, H, W, "joined"],
    "jnp.einsum('bhwc,bhwd->bcd', x, x)": [B, C, C],
    "jax.lax.conv(x, jnp.ones((5, 6, 3, 3)), (2, 2), 'SAME')": [B, "made", W, C],
    "jax.nn.one_hot(x[:, 0].astype(int), 9)": [B, W, C, "created"],
    "jax.nn.softmax(jax.nn.relu(x))": [B, H, W, C],
    "jax.lax.conv_general_dilated(x, jnp.ones((5, 6, 1, 1)), (1, 1), 'SAME')": [B, "made", W, C],
    "jnp.fft.rfft(x)": ["unknown"] * 4,
}
ADAPTERS = {
    "torch": (
        TORCH,
        "import einops, torch\nfrom torch import nn\nrun(torch.ones(2, 6, 8, 3), globals())",
    ),
    "tensorflow": (
        TENSORFLOW,
        "import tensorflow as tf\nfrom keras import layers\nrun(tf.ones((2, 6, 8, 3)), globals())",
    ),
    "jax": (
        JAX,
        "import jax, jax.numpy as jnp\njax.eval_shape(lambda x: run(x, globals()), jnp.ones((2, "
        "6, 8, 3)))",
    ),
}


@pytest.mark.parametrize("name", ADAPTERS)
def test_axes_are_followed_through_each_operator(name, tmp_path):
    expected, program = ADAPTERS[name]
    (tmp_path / "probe.py").write_text(HARNESS + program)
    done = subprocess.run(
        [sys.executable, "probe.py", json.dumps(list(expected))],
        cwd=tmp_path,
        env=environment_for(tmp_path, KERAS_BACKEND="tensorflow"),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == expected
