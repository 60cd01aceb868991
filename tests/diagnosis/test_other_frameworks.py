"""Each cause again, on another framework than its example's. `# here` marks the line to change."""

import textwrap

import pytest

from dryfit.diagnosis.catalogue import CAUSES

JAX = """
import flax.linen as nn, jax, jax.numpy as jnp, numpy as np, optax

def train(model, loss, batches, example=None):
    params = model.init(jax.random.key(0), batches[0][0] if example is None else example)
    step = jax.jit(jax.grad(lambda p, x, y: jnp.mean(loss(model.apply(p, x), y))))
    for x, y in batches:
        step(params, x, y)

def ones(*shape):
    return np.ones(shape, "float32")
"""
KERAS = """
import os
os.environ["KERAS_BACKEND"] = "{}"
import keras, numpy as np
from keras import layers
"""
TF = "import numpy as np, tensorflow as tf\n"

PROGRAMS = {
    "odd-sample": (
        JAX,
        """
        for i in range(40):
            np.save(f"clip_{i:02d}.npy", ones(50, 2) if i in (13, 37) else ones(50))
        def batches():
            for start in range(0, 40, 8):
                yield np.stack([np.load(f"clip_{i:02d}.npy") for i in range(start, start + 8)])  # here
        step = jax.jit(lambda x: x.mean())
        for x in batches():
            step(x)
        """,
    ),
    "ragged-batch": (
        TF,
        """
        lengths = tf.data.Dataset.range(40).map(lambda n: tf.range(3 + n % 5))
        for batch in lengths.batch(4):  # here
            tf.reduce_sum(batch)
        """,
    ),
    "frozen-signature": (
        KERAS.format("tensorflow"),
        """
        def batches():
            for length in [4, 4, 4, 6, 9]:
                yield np.ones((3, length, 2), "float32"), np.ones((3, 1), "float32")
        model = keras.Sequential([keras.Input((None, 2)), layers.GlobalMaxPooling1D(), layers.Dense(1)])
        model.compile("sgd", "mse")
        model.fit(batches(), verbose=0)  # here
        """,
    ),
    "label-range": (
        JAX,
        """
        CLASSES = 5  # here
        labels = np.arange(64) % 5
        labels[41] = 7
        batches = [(ones(8, 3), labels[n : n + 8]) for n in range(0, 64, 8)]
        train(nn.Dense(5), lambda s, y: s * jax.nn.one_hot(y, CLASSES), batches)
        """,
    ),
    "unpaired-data": (
        KERAS.format("jax"),
        """
        features = np.ones((50, 3))
        kept = np.unique(np.arange(50) % 47)  # here
        model = keras.Sequential([keras.Input((3,)), layers.Dense(1)])
        model.compile("sgd", "mse")
        model.fit(features, kept, verbose=0)
        """,
    ),
    "empty-sample": (
        TF,
        """
        def photos():
            for n in range(20):
                yield np.ones((0 if n == 11 else 3, 4), "float32")
        spec = tf.TensorSpec((None, 4))
        for boxes in tf.data.Dataset.from_generator(photos, output_signature=spec):
            tf.argmax(boxes, axis=0)  # here
        """,
    ),
    "unreadable-sample": (
        TF,
        """
        for i in range(20):
            data = b"<html>" if i == 13 else tf.io.encode_png(tf.ones((8, 8, 3), tf.uint8))
            tf.io.write_file(f"{i:02d}.png", data)
        files = tf.data.Dataset.list_files("*.png", shuffle=False)
        images = files.map(lambda f: tf.io.decode_png(tf.io.read_file(f)))  # here
        for batch in images.batch(4):
            pass
        """,
    ),
    "lossy-mask": (
        TF,
        """
        for i in range(8):
            mask = np.random.default_rng(i).choice([0, 3], (16, 16, 1)).astype("uint8")
            tf.io.write_file(f"mask_{i}.jpg", tf.io.encode_jpeg(mask, quality=95))
        def load(path):
            mask = tf.io.decode_jpeg(tf.io.read_file(path))[..., 0]  # here
            return tf.ones((16, 16, 4)), tf.cast(mask, tf.int32)
        for x, y in tf.data.Dataset.list_files("mask_*").map(load).batch(4):
            tf.nn.sparse_softmax_cross_entropy_with_logits(y, x)
        """,
    ),
    "input-mismatch": (
        KERAS.format("torch"),
        """
        SIDE = 32  # here
        model = keras.Sequential([keras.Input((SIDE, SIDE, 1)), layers.Flatten(), layers.Dense(1)])
        model.compile("sgd", "mse")
        model.fit(np.ones((16, 28, 28, 1)), np.ones(16), verbose=0)
        """,
    ),
    "axis-order": (
        JAX,
        """
        @jax.jit
        def step(weights, x):
            return jax.lax.conv(x, weights, (1, 1), "SAME").mean()  # here
        step(ones(8, 3, 5, 5), ones(4, 24, 24, 3))
        """,
    ),
    "feature-size": (
        JAX,
        """
        def forward(params, x):
            hidden = jnp.tanh(x @ params["first"])
            return (hidden @ params["second"]).mean()
        params = {
            "first": jnp.ones((6, 20)),
            "second": jnp.ones((16, 2)),  # here
        }
        jax.jit(jax.grad(forward))(params, ones(8, 6))
        """,
    ),
    "stride-mismatch": (
        JAX,
        """
        STRIDE = 2  # here
        model = nn.Sequential([nn.Conv(3, (3, 3), 2), nn.Conv(3, (3, 3), 2)])
        side = 32 // STRIDE
        train(model, lambda s, y: (s - y) ** 2, [(ones(5, 32, 32, 3), ones(5, side, side, 3))])
        """,
    ),
    "stride-rounding": (
        KERAS.format("jax"),
        """
        SIDE = 30  # here
        image = keras.Input((SIDE, SIDE, 3))
        small = layers.MaxPooling2D(4)(image)
        layers.Concatenate()([layers.UpSampling2D(4)(small), image])
        """,
    ),
    "input-too-small": (
        KERAS.format("jax"),
        """
        x = keras.Input((10, 3))
        for _ in range(3):
            x = layers.Conv1D(4, 5)(x)  # here
        """,
    ),
    "merged-axes": (
        TF,
        """
        for x in tf.data.Dataset.from_tensor_slices(tf.ones((32, 10, 4))).batch(8):
            with tf.GradientTape():
                steps = tf.reshape(x, (10, 8, 4))  # here
                tf.reduce_mean(steps)
        """,
    ),
    "reshape-size": (
        JAX,
        """
        jax.jit(lambda x: x.reshape(len(x), 100))(ones(4, 12, 12))  # here
        """,
    ),
    "fixed-batch-size": (
        TF,
        """
        @tf.function
        def step(x):
            noise = tf.random.normal((16, 8))  # here
            with tf.GradientTape():
                return tf.reduce_mean(x + noise)
        for x in tf.data.Dataset.from_tensor_slices(tf.ones((70, 8))).batch(16):
            step(x)
        """,
    ),
    "batch-of-one": (
        TF,
        """
        results = []
        for x in tf.data.Dataset.from_tensor_slices(tf.ones((17, 1))).batch(8):
            results.append(tf.squeeze(x))  # here
        tf.concat(results, 0)
        """,
    ),
    "label-encoding": (
        JAX,
        """
        labels = np.arange(8) % 5
        train(nn.Dense(5), lambda s, y: optax.softmax_cross_entropy(s, y), [(ones(8, 3), labels)])  # here
        """,
    ),
    "head-size": (
        KERAS.format("tensorflow"),
        """
        CLASSES = 6  # here
        model = keras.Sequential([keras.Input((3,)), layers.Dense(CLASSES, "softmax")])
        model.compile("sgd", "categorical_crossentropy")
        model.fit(np.ones((40, 3)), np.eye(10)[np.arange(40) % 10], verbose=0)
        """,
    ),
    "target-shape": (
        KERAS.format("torch"),
        """
        model = keras.Sequential([keras.Input((20, 3))])
        model.add(layers.GRU(4))  # here
        model.add(layers.Dense(7))
        model.compile("sgd", "mse")
        model.fit(np.ones((32, 20, 3)), np.ones((32, 20, 7)), batch_size=16, verbose=0)
        """,
    ),
    "silent-broadcast": (
        JAX,
        """
        def loss(scores, prices):
            return (scores - prices) ** 2  # here
        train(nn.Dense(1), loss, [(ones(30, 4), ones(30))])
        """,
    ),
    "checkpoint-shape": (
        KERAS.format("jax"),
        """
        def build(width=16):  # here
            return keras.Sequential([keras.Input((3,)), layers.Dense(width)])
        build(48).save_weights("model.weights.h5")
        build().load_weights("model.weights.h5")
        """,
    ),
    "non-finite-sample": (
        JAX,
        """
        x = np.log(np.arange(64, dtype="float32").reshape(32, 2) % 50)  # here
        train(nn.Dense(1), optax.l2_loss, [(rows, ones(4, 1)) for rows in np.split(x, 8)])
        """,
    ),
    "sample-error": (
        TF,
        """
        prices = tf.data.Dataset.from_tensor_slices([-1.0 if i == 21 else i for i in range(40)])
        rate = tf.Variable(1.0)
        @tf.function
        def step(batch):
            tf.debugging.assert_non_negative(batch)  # here
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(rate * batch)
            return tape.gradient(loss, rate)
        for batch in prices.batch(4):
            step(batch)
        """,
    ),
    "shape-mismatch": (JAX, "jnp.linspace(0, 1, 7) + jnp.ones(5)  # here"),
}


def test_every_cause_is_here():
    assert {*PROGRAMS, "out-of-memory"} == set(CAUSES)  # only PyTorch has a forecast


@pytest.mark.parametrize("cause", PROGRAMS)
def test_the_cause_and_its_line(cause, check):
    header, body = PROGRAMS[cause]
    result = check(header + textwrap.dedent(body))
    assert result.finding["cause"] == cause, result.out
    assert any("# here" in line for line in result.lines_to_change[:2]), result.out


def test_arrays_given_to_keras_are_neither_unread_nor_taken_for_the_output(recorded):
    report = recorded("other_frameworks/the_cause_and_its_line.target-shape")
    assert report["coverage"]["not_covered"] == ["the steps after the fault"]
    assert [operand["text"] for operand in report["findings"][0]["operands"]] == [None, None]
