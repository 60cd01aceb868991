"""Steps are replayed where that is safe, and nothing that replay causes reaches the user."""

import textwrap

import pytest
from running import check

pytestmark = pytest.mark.framework

TORCH = """
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

x = torch.randn(400, 4)
y = (x[:, 0] > 0).long()
loader = DataLoader(TensorDataset(x, y), 4)
model = nn.Linear(4, 2)
optimizer = torch.optim.Adam(model.parameters(), 0.05)

def step(inputs, labels):
    loss = nn.functional.cross_entropy(model(inputs), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()

def epoch():
    return [step(*batch) for batch in loader]
"""
KERAS = """
import keras, numpy as np
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
model.compile("sgd", "mse", steps_per_execution=4)
history = model.fit(np.ones((400, 4)), np.ones(400), batch_size=4, epochs=2, verbose=0)
assert len(history.history["loss"]) == 2
"""
TF = """
import tensorflow as tf
weight, count = tf.Variable(tf.ones((4, 1))), tf.Variable(0)

@tf.function
def step(x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(x @ weight)
    weight.assign_sub(tape.gradient(loss, weight))
    count.assign_add(1)
    return loss

while count < 200:
    step(tf.ones((4, 4)))
"""
JAX = """
import functools, jax, jax.numpy as jnp

@functools.partial(jax.jit, donate_argnums=0)
def step(state, key, x):
    loss, slope = jax.value_and_grad(lambda weight: (x @ weight).mean())(state["weight"])
    return {"weight": state["weight"] - slope, "step": state["step"] + 1}, jax.random.split(key)[0], loss

state, key, drawn = {"weight": jnp.ones((4, 1)), "step": jnp.array(0)}, jax.random.key(0), set()
while state["step"] < 200:
    state, key, loss = step(state, key, jnp.full((4, 4), 0.5))
    drawn.add(float(jax.random.uniform(key)))
assert len(drawn) > 190
"""
LOOPS = {
    "jax": (JAX, {}),
    "torch": (TORCH + "epoch(), epoch()", {}),
    "tensorflow": (TF, {}),
    "tf_keras": (KERAS.replace("import keras", "import tf_keras as keras"), {}),
    **{f"keras-{b}": (KERAS, {"KERAS_BACKEND": b}) for b in ("tensorflow", "jax", "torch")},
}


def torch_program(text):
    return TORCH + textwrap.dedent(text)


@pytest.mark.parametrize("name", LOOPS)
def test_few_steps_are_computed(name, tmp_path):
    result = check(tmp_path, LOOPS[name][0], env=LOOPS[name][1])
    result.assert_clean()
    assert result.coverage["steps"] == 200
    assert result.coverage["steps_computed"] <= 10


@pytest.mark.parametrize("name", ["torch", "tensorflow", "keras-tensorflow"])
def test_full_computes_every_step(name, tmp_path):
    result = check(tmp_path, LOOPS[name][0], "--full", env=LOOPS[name][1])
    assert (result.coverage["steps"], result.coverage["steps_computed"]) == (200, 200)


def test_a_late_bad_id_needs_no_second_attempt(tmp_path):
    result = check(tmp_path, torch_program("y[390] = 2\nepoch()"))
    assert result.finding["when"] == {"phase": "train", "epoch": 0, "step": 97, "rank": None}
    assert result.coverage["steps_computed"] <= 10
    assert "again" not in result.err


@pytest.mark.parametrize(
    "ending",
    [
        "assert (model(x).argmax(1) == y).float().mean() > 0.95",
        "sure = x[model(x).softmax(1).max(1).values > 0.999]\nsure.max(0)",
        "if max(losses[-20:]) < 0.5:\n    torch.save(1, 'best.pt')\ntorch.load('best.pt')",
    ],
    ids=["assertion", "selection", "checkpoint"],
)
def test_what_needs_a_trained_model_gets_one(ending, tmp_path):
    result = check(tmp_path, TORCH + "for _ in range(5):\n    losses = epoch()\n" + ending)
    result.assert_clean()
    assert "Traceback" not in result.err


def test_the_scripts_own_error_survives_the_second_look(tmp_path):
    result = check(tmp_path, torch_program("epoch()\nprint({}['accuracy'])"))
    assert (result.status, result.report["verdict"]) == (3, "inconclusive")
    assert result.report["findings"] == []
    assert result.err.count("KeyError: 'accuracy'") == 1


def test_gradients_with_respect_to_the_input_go_on_flowing(tmp_path):
    program = """
        for inputs, labels in loader:
            inputs.requires_grad_()
            step(inputs * 2, labels)
            step(inputs.detach() + inputs.grad.sign(), labels)
            assert model.weight.grad is not None
    """
    result = check(tmp_path, torch_program(program))
    result.assert_clean()
    assert "again" not in result.err


def test_updates_by_hand_do_not_run_away(tmp_path):
    program = """
        for inputs, labels in [*loader] * 5:
            model.zero_grad()
            nn.functional.cross_entropy(model(inputs), labels).backward()
            for parameter in model.parameters():
                parameter.data.add_(parameter.grad, alpha=-1)
        assert model.weight.abs().max() < 20
    """
    result = check(tmp_path, torch_program(program))
    result.assert_clean()
    assert "again" not in result.err


@pytest.mark.parametrize(
    ("broken", "severity", "says"),
    [
        ("n == 50", "warning", "1 of 100"),
        ("n == 0", "error", "1 of 100"),
        ("n > 9", "error", "90 of 100"),
    ],
)
def test_a_swallowed_error_in_a_training_step(broken, severity, says, tmp_path):
    program = f"""
        for n, (inputs, labels) in enumerate(loader):
            try:
                step(inputs[:, :3] if {broken} else inputs, labels)
            except RuntimeError:
                continue
    """
    result = check(tmp_path, torch_program(program))
    assert (result.finding["severity"], result.status) == (severity, int(severity == "error"))
    assert f"aborted {says} training steps" in result.text
