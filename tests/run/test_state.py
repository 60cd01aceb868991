"""A crash under `run` leaves what it leaves under plain Python, and health reads no tensor."""

import pytest
from running import python, run

pytestmark = pytest.mark.framework

# `touch` changes every kind of state at once. What is left is printed at exit.
WORLD = """
    import atexit, os, random, sqlite3, numpy as np
    random.seed(0), np.random.seed(0)
    table = sqlite3.connect(":memory:", check_same_thread=False)
    table.execute("create table log(n)")
    bank = np.memmap("bank.dat", "int32", "w+", shape=(1,))
    log, left = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), []

    def touch():
        bank[0] += 1
        table.execute("insert into log values (?)", (random.random() + np.random.rand(),))
        os.write(log, b"x")
        print("touched")

    @atexit.register
    def show():
        print(bank[0], table.execute("select * from log").fetchall(), os.path.getsize("log"))
        print(random.random(), np.random.rand(), [look() for look in left])
"""
TORCH = """
    import torch
    from torch import nn
    torch.manual_seed(0)

    class Lazy:
        shape, dtype = (9,), np.dtype("int64")

        def __array__(self, *args, **kwargs):
            touch()
            return np.arange(9)

    class Data(torch.utils.data.Dataset):
        def __len__(self):
            return 40

        def __getitem__(self, i):
            touch()
            return torch.rand(8), torch.tensor(3 * (i == 21))

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Dropout())
            self.head, self.seen = nn.Linear(8, 3), set()

        def forward(self, x, y):
            touch()
            self.seen.add(len(self.seen))
            x = torch.utils.checkpoint.checkpoint(self.body, x, use_reentrant=False)
            return nn.functional.cross_entropy(self.head(x), y)

    model, data, lazy = Net(), Data(), Lazy()
    model.body[0].register_forward_hook(lambda *_: touch())
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    left += [lambda: [v.tolist() for v in model.state_dict().values()], lambda: model.seen]
    left += [lambda: torch.rand(1).item()]
    for x, y in torch.utils.data.DataLoader(data, 4):
        model(x, y).backward()
        optimizer.step()
"""
TENSORFLOW = """
    import keras, tensorflow as tf
    keras.utils.set_random_seed(0)
    labels, calls, draws = np.arange(40) % 3, tf.Variable(0), tf.random.Generator.from_seed(0)
    labels[39], loaded = 3, []  # in the last batch, so that fetching ahead makes no difference

    def in_python(x):
        touch()
        return x

    def count(x):
        loaded.append(x)
        return x

    def load(x, y):
        return tf.ensure_shape(tf.numpy_function(count, [x], tf.float32), [8]), y

    class Counting(keras.layers.Layer):
        def call(self, x):
            touch()
            printed = tf.print("in the graph", output_stream="file://printed")
            effects = [printed, calls.assign_add(1), tf.numpy_function(in_python, [x], tf.float32)]
            with tf.control_dependencies(effects):  # or else they would race with the failing op
                return x + draws.normal(tf.shape(x)) + tf.random.uniform(tf.shape(x))

    data = tf.data.Dataset.from_tensor_slices((np.ones((40, 8), "float32"), labels)).shuffle(2)
    data = data.map(lambda x, y: (x + tf.random.uniform([8]), y))
    fed = data.map(load).batch(4)
    model = keras.Sequential([keras.Input((8,)), Counting(), keras.layers.Dense(3)])
    open("printed", "w").close()

    @tf.function
    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.nn.sparse_softmax_cross_entropy_with_logits(y, model(x, training=True))
        for weight, slope in zip(model.trainable_weights, tape.gradient(loss, model.trainable_weights)):
            weight.assign_sub(slope)

    def state():
        drawn = [draws.normal([1]), tf.random.uniform([1]), next(iter(data))[0], calls]
        return [value.numpy().tolist() for value in (*model.variables, *drawn)], open("printed").read()

    left += [state, lambda: len(loaded)]
    for batch in fed:
        step(*batch)
"""
KERAS = """
    os.environ["KERAS_BACKEND"] = "jax"
    import keras
    keras.utils.set_random_seed(0)

    class Batches(keras.utils.PyDataset):
        def __len__(self):
            return 9

        def __getitem__(self, i):
            touch()
            return np.ones((4, 7 if i == 6 else 8), "float32"), np.ones((4, 1))

    class Net(keras.Model):
        def __init__(self):
            super().__init__()
            self.head = keras.layers.Dense(1)

        def call(self, x):
            touch()
            return self.head(x)

    model = Net()
    model.compile("sgd", "mse")
    model.fit(Batches(), shuffle=False, verbose=0)
"""
JAX = """
    import jax

    def loss(weights, x):
        touch()
        return (x.reshape(8, 6) @ weights).sum()

    weights, data = np.ones((6, 1), "float32"), np.ones((20, 6), "float32")
    for start in range(0, 20, 8):
        weights = weights - jax.grad(loss)(weights, data[start : start + 8])
"""


@pytest.mark.parametrize(
    ("source", "cause", "samples"),
    [
        (TORCH, "label-range", [21]),
        (TENSORFLOW, "label-range", [39]),
        (KERAS, "odd-sample", [24, 25, 26, 27]),
        (JAX, "fixed-batch-size", []),
    ],
    ids=["torch", "tensorflow", "keras", "jax"],
)
def test_the_state_at_exit_is_plain_pythons(source, cause, samples, tmp_path):
    result, plain = run(tmp_path, WORLD + source), python(tmp_path, "train.py")
    assert "touched" in plain.stdout
    assert (result.out, result.status) == (plain.stdout, 1)
    assert (result.finding["cause"], result.indices) == (cause, samples)
    assert "error[likely" not in result.err


def test_the_same_holds_inside_a_program(tmp_path):
    body = TORCH.replace("\n    ", "\n        ")
    watched = "import dryfit\n    with dryfit.watch():"
    (tmp_path / "plain.py").write_text(f"if True:{WORLD}\n    if True:{body}")
    (tmp_path / "watched.py").write_text(f"if True:{WORLD}\n    {watched}{body}")
    result, plain = python(tmp_path, "watched.py"), python(tmp_path, "plain.py")
    assert "error[label-range]" in result.stderr
    assert result.stdout == plain.stdout


READS = """
    import collections, keras, numpy as np, tensorflow as tf, torch
    reads = collections.Counter()

    def count(owner, names):
        for name in names.split():
            def counting(self, *args, original=getattr(owner, name), name=name, **kwargs):
                # The length of a pipeline is a lone number on the host, and no data.
                reads[name] += owner is torch.Tensor or self.shape.rank > 0
                return original(self, *args, **kwargs)
            setattr(owner, name, counting)

    count(torch.Tensor, "tolist item min max numpy cpu __array__ __int__ __index__ __bool__")
    count(type(tf.constant(0)), "_numpy __array__")
    data = torch.utils.data.TensorDataset(torch.randint(9, (32, 5)), torch.randint(2, (32,)))
    net = torch.nn.Sequential(torch.nn.Embedding(9, 4), torch.nn.Flatten(), torch.nn.Linear(20, 2))
    for x, y in torch.utils.data.DataLoader(torch.utils.data.Subset(data, torch.randperm(32)), 8):
        torch.nn.functional.cross_entropy(net(x), y).backward()

    x, y = tf.ones((8, 5), "int32"), tf.ones(8, "int32")
    layers = [keras.layers.Embedding(9, 4), keras.layers.Flatten(), keras.layers.Dense(2)]
    model, loss = keras.Sequential(layers), keras.losses.SparseCategoricalCrossentropy(True)
    model.compile("sgd", loss)
    for batch in tf.data.Dataset.from_tensors((x, y)).repeat(3):
        with tf.GradientTape():
            loss(batch[1], model(batch[0]))
    model.fit(((x, y) for _ in range(4)), verbose=0)
    print(sorted((+reads).items()))
"""


def test_healthy_training_has_no_values_read(tmp_path):
    result = run(tmp_path, READS)
    result.assert_clean()
    assert result.out == python(tmp_path, "train.py").stdout
    assert result.coverage["steps"] >= 11
