"""In a traced step, what the model computes from the data alone is tested on every batch."""

import pytest
from running import check

pytestmark = pytest.mark.framework

KERAS = """
import keras, numpy as np
rng = np.random.default_rng(0)
shops = rng.integers(0, 20, (4000, 3)).astype("float32")
shops[:, 2] = rng.random(4000)
shops[[2711, 3902], 1] = 20, 22
given = keras.Input((3,))
vectors = keras.layers.Embedding(40, 4)(given[:, 1] + 20)
model = keras.Model(given, keras.layers.Dense(1)(vectors))
model.compile("sgd", "mse")
model.fit(shops, np.ones(4000), batch_size=16, shuffle=False, verbose=0)
"""
TF = """
import numpy as np, tensorflow as tf
rows = np.random.default_rng(0).random((2000, 2)).astype("float32")
{fault}
table = tf.Variable(tf.ones((10, 4)))

@tf.function
def step(x):
    with tf.GradientTape() as tape:
        vectors = tf.gather(table, tf.cast(x[:, 0] * 10, tf.int32))
        kept = tf.boolean_mask(vectors, x[:, 1] >= 0)
        loss = tf.reduce_mean(tf.reduce_sum(kept, axis=1) - x[:, 1])
    table.assign_sub(0.1 * tf.convert_to_tensor(tape.gradient(loss, table)))
    return loss

for batch in tf.data.Dataset.from_tensor_slices(rows + 0).batch(8):
    step(batch)
"""
JAX = """
import jax, jax.numpy as jnp, numpy as np
rng = np.random.default_rng(0)
visits = np.stack([rng.integers(0, 50, 2000), rng.integers(0, 7, 2000)], axis=1)
visits[[1203, 1877], 1] = 7

@jax.jit
def step(weights, x):
    def loss(weights):
        days = x[:, 1] + 50
        {lookup}
    value, slope = jax.value_and_grad(loss)(weights)
    return weights - 0.1 * slope, value

weights = jnp.ones((57, 4))
for rows in rng.permutation(2000).reshape(-1, 10):
    weights, value = step(weights, visits[rows])
"""


@pytest.mark.parametrize(("backend", "severity"), [("tensorflow", "error"), ("jax", "warning")])
def test_keras_ids_made_of_a_float_column_and_an_offset(tmp_path, backend, severity):
    result = check(tmp_path, KERAS, env={"KERAS_BACKEND": backend})
    assert (result.finding["cause"], result.finding["severity"]) == ("label-range", severity)
    assert (result.indices, result.finding["samples_complete"]) == ([2711, 3902], True)
    assert "Embedding" in result.lines_to_change[0]
    assert result.coverage["steps_computed"] < 5


def test_tensorflow_ids_made_by_rounding(tmp_path):
    result = check(tmp_path, TF.format(fault="rows[[1500, 1801], 0] = 1"))
    assert (result.finding["cause"], result.indices) == ("label-range", [1500, 1801])
    assert result.coverage["steps_computed"] < 5


def test_a_tensorflow_mask_that_drops_a_late_row(tmp_path):
    result = check(tmp_path, TF.format(fault="rows[1700, 1] = -1"), risky_steps=0)
    assert (result.status, result.finding["when"]["step"]) == (1, 1700 // 8)
    assert result.coverage["steps_computed"] < 5


def test_jax_indexing_that_raises_nothing(tmp_path):
    result = check(tmp_path, JAX.format(lookup="return (weights[x[:, 0]] * weights[days]).mean()"))
    assert (result.finding["cause"], result.finding["severity"]) == ("label-range", "warning")
    assert result.indices == [1203, 1877]


def test_ids_that_the_script_masks_are_deliberate(tmp_path):
    check(
        tmp_path, JAX.format(lookup="return (weights[days][:, 0] * (days < 57)).mean()")
    ).assert_clean()


def test_a_counter_that_outruns_its_table(tmp_path):
    result = check(
        tmp_path,
        """
        import keras, numpy as np, tensorflow as tf

        class Annealed(keras.layers.Layer):
            def build(self, _):
                self.seen = self.add_weight((), "zeros", "int32", trainable=False)

            def call(self, x):
                self.seen.assign_add(1)
                return x * tf.gather(np.ones(40, "float32"), self.seen.value)

        model = keras.Sequential([keras.Input((4,)), Annealed(), keras.layers.Dense(1)])
        model.compile("adam", "mse", jit_compile=False)
        model.fit(np.ones((200, 4)), np.ones(200), batch_size=4, verbose=0)
        """,
    )
    assert (result.report["verdict"], result.finding["when"]["step"]) == ("faulty", 39)
    assert "a variable that counts" in result.err


def test_segments_that_end_early(tmp_path):
    result = check(
        tmp_path,
        """
        import numpy as np, tensorflow as tf
        weight, owners = tf.Variable(tf.ones((8, 3))), np.tile([0, 0, 1, 1, 2, 2, 3, 3], (60, 1))
        owners[50, 6:] = 2

        @tf.function
        def step(owner):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.math.segment_mean(weight, owner) * tf.ones((4, 3)))
            weight.assign_sub(tape.gradient(loss, weight))
            return loss

        for owner in tf.data.Dataset.from_tensor_slices(owners.astype("float32")):
            step(tf.cast(owner, tf.int32))
        """,
    )
    assert (result.report["verdict"], result.finding["when"]["step"]) == ("faulty", 50)
    assert result.coverage["steps_computed"] < 10
