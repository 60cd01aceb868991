"""Training under `dryfit run` gives the bits that plain Python gives."""

import pytest
from running import python, run

pytestmark = pytest.mark.framework

TORCH = """
    import torch
    from torch import nn
    torch.manual_seed(3)
    graphs = []

    def backend(graph, inputs):
        graphs.append([str(node.target) for node in graph.graph.nodes if node.op != "placeholder"])
        return graph.forward

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
            self.rest = nn.Sequential(nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 3))

        def forward(self, x):
            x = self.encoder(x).mean(1)
            torch._dynamo.graph_break()
            return self.rest(x)

    data = torch.utils.data.TensorDataset(torch.rand(40, 5, 8), torch.randint(3, (40,)))
    data, _ = torch.utils.data.random_split(data, [32, 8])
    model = Net()
    optimizer = torch.optim.Adam(model.parameters())
    in_a_function = torch.compile(lambda x: model(x) * 2, backend=backend)
    for workers, call in enumerate([model, torch.compile(model, backend=backend), in_a_function]):
        for x, y in torch.utils.data.DataLoader(data, 8, shuffle=True, num_workers=workers):
            loss = nn.functional.cross_entropy(call(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            print(loss.item().hex())
    with torch.no_grad():
        print(model.eval()(x).numpy().tobytes().hex())
    print(len(graphs), [[name.split(" at ")[0] for name in graph] for graph in graphs])
    torch.save(model.state_dict(), "weights")
"""
TENSORFLOW = """
    import keras, numpy as np, tensorflow as tf
    keras.utils.set_random_seed(3)
    x, y = np.random.rand(44, 8).astype("float32"), np.random.randint(3, size=44)
    layers = keras.layers
    model = keras.Sequential([layers.Dense(8), layers.BatchNormalization(), layers.Dropout(0.3), layers.Dense(3)])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    for together in (1, 3):
        model.compile("adam", loss, steps_per_execution=together)
        print(model.fit(x, y, batch_size=8, epochs=2, verbose=0).history, model.steps_per_execution)

    @tf.function
    def step(x, y):
        print("traced")
        with tf.GradientTape() as tape:
            value = loss(y, model(x, training=True))
        model.optimizer.apply(tape.gradient(value, model.trainable_variables))
        return value

    for batch in tf.data.Dataset.from_tensor_slices((x, y)).shuffle(44).batch(8):
        print(float(step(*batch)).hex())
    open("weights", "wb").write(b"".join(w.tobytes() for w in model.get_weights()))
"""
JAX = """
    import os
    os.environ["KERAS_BACKEND"] = "jax"
    import jax, keras, numpy as np
    keras.utils.set_random_seed(3)
    x, y = np.random.rand(44, 8).astype("float32"), np.random.rand(44, 1).astype("float32")

    def step(weights, x, y):
        print("traced")
        loss, slope = jax.value_and_grad(lambda w: ((x @ w - y) ** 2).mean())(weights)
        return weights - 0.1 * slope, loss

    weights = jax.random.normal(jax.random.key(0), (8, 1))
    for start in range(0, 44, 8):
        weights, loss = jax.jit(step)(weights, x[start : start + 8], y[start : start + 8])
        print(float(loss).hex())
    model = keras.Sequential([keras.layers.Dropout(0.3), keras.layers.Dense(1)])
    model.compile("adam", "mse")
    print(model.fit(x, y, batch_size=8, epochs=2, verbose=0).history)
    open("weights", "wb").write(b"".join(np.asarray(w).tobytes() for w in [weights, *model.weights]))
"""


@pytest.mark.parametrize("source", [TORCH, TENSORFLOW, JAX], ids=["torch", "tensorflow", "jax"])
def test_losses_weights_and_compiled_graphs_are_the_same(source, tmp_path):
    result = run(tmp_path, source)
    result.assert_clean()
    weights = (tmp_path / "weights").read_bytes()
    plain = python(tmp_path, "train.py")
    assert result.out == plain.stdout
    assert weights == (tmp_path / "weights").read_bytes()
    assert result.coverage["steps"] >= 12


HABITS = """
    import copy, gc, random, weakref, jax, torch
    random.seed(0)

    class Counting:
        def __iter__(self):
            return iter([random.sample(range(9), 3)])

        def __len__(self):
            return sum(1 for _ in self)

    class Shard(list):
        pass

    class Net(torch.nn.Linear):
        def parameters(self):
            return [self.weight]

    alive = weakref.WeakValueDictionary()
    for n in range(3):
        alive[n] = shard = Shard(torch.arange(9.0))
        for batch in torch.utils.data.DataLoader(shard, batch_sampler=Counting()):
            print(batch, Net(3, 1)(batch).shape)
        alive[n + 3] = double = lambda x: 2 * x
        print(copy.deepcopy(jax.jit(double))(1.0), jax.jit(lambda x: x + 1).lower(1.0).compile()(1.0))
    scripted = torch.jit.script(torch.nn.Linear(3, 1))
    print(torch.nn.Sequential(scripted)(batch).shape, torch.vmap(Net(3, 1))(batch[None]).shape)
    del shard, double
    gc.collect()
    print(len(alive))
"""


def test_odd_habits_work_and_nothing_is_kept_alive(tmp_path):
    result = run(tmp_path, HABITS)
    result.assert_clean()
    assert result.out == python(tmp_path, "train.py").stdout
