"""The first edit that `dryfit fix` would try. tests/fix has the trials."""

import textwrap

import pytest

SAFE, GUESS = True, False
CASE = "cases/the_fault_is_explained."
EXAMPLE = "examples/the_faulty_example_gets_its_cause."
OTHER = "other_frameworks/the_cause_and_its_line."
NEW_HEAD = "kinds/the_cause_and_the_line.a-new-head-on-a-pretrained-model"
# For other tests' programs: a part of a line that the edit writes, and whether it is safe.
RECORDED = {
    CASE + "keras-expression-vae": ("normal((ops.shape(mean)[0], LATENT)", SAFE),
    CASE + "keras-legacy-piano-transcription": ('"note_state", return_sequences=True)', GUESS),
    CASE + "keras-lesion-patches": ("np.squeeze(np.array(patches), axis=1)", SAFE),
    CASE + "keras-next-symbol": ("truth = y_true", GUESS),
    CASE + "keras-pixel-classifier": ("truth = ops.squeeze(y_true, -1)", GUESS),
    CASE + "keras-region-proposals": ("RPN_STRIDE = 32", GUESS),
    CASE + "keras-region-proposals-photos": ('MaxPooling2D(2, padding="valid")', GUESS),
    CASE + "keras-sentence-scorer": ('tf.TensorSpec((None, None, 2), "float32"),', SAFE),
    CASE + "lightning-churn-scorer": ("torch.cat(self.scores)", SAFE),
    CASE + "tf-shoreline-tiles": ('image = np.broadcast_to(tile["arr_0"]', SAFE),
    CASE + "torch-face-autoencoder": ('[index]).convert("RGB").resize(', SAFE),
    CASE + "torch-leaf-package": ("num_classes: 10", GUESS),
    EXAMPLE + "axis-order": ("model(images.permute(0, 3, 1, 2))", SAFE),
    EXAMPLE + "batch-of-one": ("model(x).squeeze(1)", SAFE),
    EXAMPLE + "fixed-batch-size": ("torch.ones(x.size(0), 1)", SAFE),
    EXAMPLE + "frozen-signature": ("tf.TensorSpec([None, 2])", SAFE),
    EXAMPLE + "label-encoding": ("labels.argmax(-1)", GUESS),
    EXAMPLE + "ragged-batch": ("return pad_sequence(samples, batch_first=True)", GUESS),
    EXAMPLE + "silent-broadcast": ("model(x).squeeze(1) - prices", SAFE),
    EXAMPLE + "target-shape": ("(scores.squeeze(1), clicked)", SAFE),
    NEW_HEAD: ("num_labels=2, ignore_mismatched_sizes=True)", GUESS),
    OTHER + "axis-order": ("x.transpose(0, 3, 1, 2)", SAFE),
    OTHER + "fixed-batch-size": ("tf.random.normal((tf.shape(x)[0], 8))", SAFE),
    OTHER + "label-encoding": ("optax.softmax_cross_entropy_with_integer_labels(", SAFE),
    OTHER + "merged-axes": ("tf.reshape(tf.transpose(x, (1, 0, 2)), (10, 8, 4))", SAFE),
    OTHER + "ragged-batch": ("lengths.padded_batch(4)", GUESS),
    OTHER + "reshape-size": ("x.reshape(x.shape[0], -1)", SAFE),
}
KERAS = """
import os
os.environ["KERAS_BACKEND"] = "jax"
import keras, numpy as np
from keras import layers
"""
TORCH = """
import numpy as np, torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, TensorDataset
"""
FILES = """
class Signals(Dataset):
    def __len__(self):
        return 20
    def __getitem__(self, i):
        signal = np.load(f"{i}.npy")
        return torch.from_numpy(signal), i % 2
"""
PROGRAMS = {
    "a Keras grid that is never flattened": (
        KERAS,
        """
        model = keras.Sequential([keras.Input((8, 8, 1))])
        model.add(layers.Conv2D(2, 3))
        model.add(layers.Dense(7, "relu"))
        model.add(layers.Dropout(0.1))
        model.add(layers.Dense(3, "softmax"))
        model.compile("sgd", "sparse_categorical_crossentropy")
        model.fit(np.ones((10, 8, 8, 1)), np.arange(10) % 3, verbose=0)
        """,
        ("model.add(layers.Flatten())", GUESS),
    ),
    "a recurrent layer that gives every step": (
        KERAS,
        """
        model = keras.Sequential([keras.Input((6, 2)), layers.GRU(4, return_sequences=True), layers.Dense(3)])
        model.compile("sgd", "categorical_crossentropy")
        model.fit(np.ones((10, 6, 2)), np.eye(3)[np.arange(10) % 3], verbose=0)
        """,
        ("layers.GRU(4, return_sequences=False)", GUESS),
    ),
    "an input with no channels": (
        KERAS,
        """
        SIDE = 8
        model = keras.Sequential()
        model.add(layers.Conv2D(2, 3, input_shape=(SIDE, SIDE)))
        """,
        ("input_shape=(SIDE, SIDE, 1)", GUESS),
    ),
    "images for a flat input": (
        KERAS,
        """
        images, digits = np.ones((10, 6, 6)), np.arange(10) % 3
        model = keras.Sequential([keras.Input((36,)), layers.Dense(3)])
        model.compile("sgd", "sparse_categorical_crossentropy")
        model.fit(images, digits, validation_data=(images[:4], digits[:4]), verbose=0)
        """,
        ("fit(images.reshape(-1, 36), digits, validation_data=(images[:4].reshape(-1, 36),", SAFE),
    ),
    "class ids for a one-hot loss": (
        KERAS,
        """
        from keras.losses import CategoricalCrossentropy
        model = keras.Sequential([keras.Input((4,)), layers.Dense(3, "softmax")])
        model.compile("sgd", CategoricalCrossentropy(), metrics=['categorical_accuracy'])
        model.fit(np.ones((10, 4)), np.arange(10) % 3, verbose=0)
        """,
        ("SparseCategoricalCrossentropy(), metrics=['sparse_categorical_accuracy']", SAFE),
    ),
    "a softmax is never cut to one output": (
        KERAS,
        """
        model = keras.Sequential([keras.Input((4,)), layers.Dense(2, "softmax")])
        model.compile("sgd", "binary_crossentropy")
        model.fit(np.ones((10, 4)), np.arange(10) % 2, verbose=0)
        """,
        ('"sgd", "sparse_categorical_crossentropy"', GUESS),
    ),
    "a PyTorch grid that is never flattened": (
        TORCH,
        """
        model = nn.Sequential(
            nn.Conv2d(1, 2, 3),
            nn.Linear(72, 3),
        )
        model(torch.rand(5, 1, 8, 8)).sum().backward()
        """,
        ("nn.Flatten(),", SAFE),
    ),
    "a sample with no channel axis": (
        TORCH + FILES,
        """
        for i in range(20):
            np.save(f"{i}.npy", np.ones((9, 9), "float32"))
        model = nn.Sequential(nn.Conv2d(1, 2, 3))
        for x, y in DataLoader(Signals(), 4):
            model(x).sum().backward()
        """,
        ("return torch.from_numpy(signal).unsqueeze(0), i % 2", SAFE),
    ),
    "a few signals of another length": (
        TORCH + FILES,
        """
        for i in range(20):
            np.save(f"{i}.npy", np.ones({7: 28, 13: 33}.get(i, 30), "float32"))
        model = nn.Linear(30, 2)
        for x, y in DataLoader(Signals(), 4):
            model(x).sum().backward()
        """,
        ("signal = np.pad(signal, (0, 30 - signal.shape[0]))", GUESS),
    ),
    "a state made by a helper": (
        TORCH,
        """
        BATCH = 8
        def fresh_state(size):
            return torch.zeros(1, size, 5)
        rnn = nn.GRU(2, 5, batch_first=True)
        for step, batch in enumerate(DataLoader(TensorDataset(torch.rand(20, 6, 2), torch.rand(20)), BATCH)):
            x, y = batch
            rnn(x, fresh_state(BATCH))[0].sum().backward()
        """,
        ("fresh_state(x.size(0))", SAFE),
    ),
    "a mask that lacks the last axis": (
        TORCH,
        """
        states, mask = nn.Linear(2, 6)(torch.rand(4, 5, 2)), torch.ones(4, 5)
        (states * mask).sum().backward()
        """,
        ("states * mask.unsqueeze(2)", GUESS),
    ),
    "a skip connection of an odd size": (
        TORCH,
        """
        conv, pool, up = nn.Conv2d(1, 2, 1), nn.MaxPool2d(2), nn.Upsample(scale_factor=2)
        for side in (8, 12, 13):
            skip = conv(torch.rand(2, 1, side, side))
            x = up(pool(skip))
            torch.cat([skip, x], 1).sum().backward()
        """,
        ("[skip, nn.functional.interpolate(x, size=skip.shape[2:])]", GUESS),
    ),
    "a void id in the masks": (
        TORCH,
        """
        criterion = nn.CrossEntropyLoss()
        scores = nn.Conv2d(1, 3, 1)(torch.rand(1, 1, 2, 2))
        criterion(scores, torch.tensor([[[0, 2], [255, 1]]])).backward()
        """,
        ("nn.CrossEntropyLoss(ignore_index=255)", GUESS),
    ),
    "a flattening for another size": (
        TORCH,
        """
        conv, head = nn.Conv2d(1, 2, 3), nn.Linear(50, 3)
        for x, y in DataLoader(TensorDataset(torch.rand(8, 1, 8, 8), torch.arange(8) % 3), 4):
            x = conv(x)
            nn.functional.cross_entropy(head(x.view(-1, 50)), y).backward()
        """,
        ("x.view(x.size(0), -1)", SAFE),
    ),
    "attention heads that are not transposed": (
        TORCH,
        """
        x, project = torch.rand(5, 7, 6), nn.Linear(6, 6)
        q = project(x).view(5, 7, 2, 3).transpose(1, 2)
        k = project(x).view(5, 7, 2, 3)
        (q @ k.transpose(-2, -1)).sum().backward()
        """,
        ("k = project(x).view(5, 7, 2, 3).transpose(1, 2)", GUESS),
    ),
    "features joined along the batch": (
        TORCH,
        """
        encode, head = nn.Linear(3, 5), nn.Linear(10, 1)
        for a, b in DataLoader(TensorDataset(torch.rand(8, 3), torch.rand(8, 3)), 4):
            head(torch.cat([encode(a), encode(b)])).sum().backward()
        """,
        ("torch.cat([encode(a), encode(b)], dim=1)", GUESS),
    ),
    "a width is never made equal to the batch": (
        TORCH,
        """
        model = nn.Linear(5, 6)
        for (x,) in DataLoader(TensorDataset(torch.rand(8, 5)), 4):
            z = model(x)
            (z / z.norm(dim=1)).sum().backward()
        """,
        ("z.norm(dim=1, keepdim=True)", GUESS),
    ),
    "a black and white mask is never ignored": (
        TORCH,
        """
        model, masks = nn.Conv2d(1, 2, 1), 255 * torch.eye(6).long().repeat(8, 1, 1)
        for x, y in DataLoader(TensorDataset(torch.rand(8, 1, 6, 6), masks), 4):
            nn.functional.cross_entropy(model(x), y).backward()
        """,
        ("cross_entropy(model(x), y // 255)", GUESS),
    ),
    "a stereo clip is mixed and not cut": (
        TORCH + FILES,
        """
        for i in range(20):
            np.save(f"{i}.npy", np.ones((30, 2) if i == 7 else 30, "float32"))
        model = nn.Linear(30, 2)
        for x, y in DataLoader(Signals(), 4):
            model(x).sum().backward()
        """,
        ("signal = signal.mean(1) if signal.ndim == 2 else signal", GUESS),
    ),
    "a score for every step": (
        TORCH,
        """
        rnn, head = nn.GRU(2, 5, batch_first=True), nn.Linear(5, 3)
        for x, y in DataLoader(TensorDataset(torch.rand(8, 6, 2), torch.arange(8) % 3), 4):
            states, _ = rnn(x)
            nn.functional.cross_entropy(head(states), y).backward()
        """,
        ("head(states.mean(dim=1))", GUESS),
    ),
    "a prediction for one sample": (
        TORCH,
        """
        model = nn.Sequential(nn.Conv2d(3, 2, 3), nn.Flatten(), nn.Linear(72, 3))
        images = torch.rand(8, 3, 8, 8)
        for x in DataLoader(images, 4):
            model(x).sum().backward()
        print(model(images[0]))
        """,
        ("model(images[0].unsqueeze(0))", GUESS),
    ),
    "test texts padded to their own length": (
        KERAS,
        """
        LENGTH = 9
        model = keras.Sequential([keras.Input((LENGTH,)), layers.Dense(1)])
        model.compile("sgd", "mse")
        texts = keras.utils.pad_sequences([[1, 2], [3, 4, 5]])
        model.evaluate(texts, np.ones(2), verbose=0)
        """,
        ("[3, 4, 5]], maxlen=LENGTH)", GUESS),
    ),
    "an input of another height and width": (
        KERAS,
        """
        WIDTH = 8
        model = keras.Sequential([keras.Input((8, WIDTH, 1)), layers.Flatten(), layers.Dense(1)])
        model.compile("sgd", "mse")
        model.fit(np.ones((4, 6, 7, 1)), np.ones(4), verbose=0)
        """,
        ("WIDTH = 7", GUESS),
    ),
}


def assert_writes(found, part, is_safe):
    assert found is not None
    assert any(part in line for line in found[0]), found
    assert found[1] == is_safe


@pytest.mark.parametrize("name", RECORDED)
def test_the_edit_for_a_recorded_program(name, edit):
    assert_writes(edit(name), *RECORDED[name])


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_edit(name, check, edit):
    header, body, expected = PROGRAMS[name]
    assert check(header + textwrap.dedent(body)).status == 1
    assert_writes(edit(), *expected)


@pytest.mark.parametrize("cause", ["lossy-mask", "unreadable-sample", "unpaired-data"])
def test_wrong_data_gets_no_edit(cause, edit):
    assert edit(EXAMPLE + cause) is None
