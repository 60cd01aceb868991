"""Jobs of several processes or devices, under `check` and `run`."""

import socket
import sys
from pathlib import Path

import pytest
from running import check, run

pytestmark = pytest.mark.framework

# Rank 1 gets texts of many lengths and rank 0 of one, so they disagree about what is novel.
DDP = """
    import sys, torch, torch.distributed as dist
    from torch import nn
    dist.init_process_group("gloo")
    CLASSES = 5
    data = [(torch.rand(4 + i * i % 23 if i % 2 else 6, 8), i % 5) for i in range(120)]
    for i in (101, 116) if "bad" in sys.argv else ():
        data[i] = (data[i][0], 7)

    def collate(rows):
        inputs, labels = zip(*rows)
        return nn.utils.rnn.pad_sequence(inputs, batch_first=True), torch.tensor(labels)

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.head = nn.BatchNorm1d(8), nn.Linear(8, CLASSES)

        def forward(self, x):
            if "collective" in sys.argv:
                dist.all_reduce(torch.ones(1))
            return self.head(self.norm(x.mean(1)))

    sampler = torch.utils.data.DistributedSampler(data, shuffle=False)
    loader = torch.utils.data.DataLoader(data, 2, sampler=sampler, collate_fn=collate)
    model = nn.parallel.DistributedDataParallel(Net())
    optimizer = torch.optim.Adam(model.parameters())
    for epoch in range(10**9 if "endless" in sys.argv else 2):
        for step, (x, y) in enumerate(loader):
            loss = nn.functional.cross_entropy(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            both = torch.tensor(step)
            dist.all_reduce(both)
            assert both == 2 * step
    dist.destroy_process_group()
"""
LIGHTNING = """
    import lightning, torch
    data = [(torch.rand(9 if i == 50 else 8), i % 5) for i in range(80)]

    class Net(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.head = torch.nn.Linear(8, 5)

        def training_step(self, batch, _):
            loss = torch.nn.functional.cross_entropy(self.head(batch[0]), batch[1])
            self.log("loss", loss, sync_dist=True)
            return loss

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

        def train_dataloader(self):
            sampler = torch.utils.data.DistributedSampler(data, 2, 1 - self.global_rank, shuffle=False)
            return torch.utils.data.DataLoader(data, 4, sampler=sampler)

    lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=1, logger=False).fit(Net())
"""
MIRRORED = """
    import sys, numpy as np, tensorflow as tf, keras
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    for i in range(96):
        np.save(f"{i:02}.npy", np.ones((8, 8, 1 if "fit" in sys.argv and i in (61, 90) else 3), "float32"))
    labels = np.arange(96) % 4
    labels[77] = 9

    def load(path, label):
        image = tf.numpy_function(lambda name: np.load(name.decode()), [path], tf.float32)
        return tf.ensure_shape(image, [8, 8, None]), label

    data = tf.data.Dataset.from_tensor_slices(([f"{i:02}.npy" for i in range(96)], labels))
    data = data.map(load).batch(8)
    with strategy.scope():
        model = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Flatten(), keras.layers.Dense(4)])
        model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))

    def on_a_replica(x, y):
        with tf.GradientTape() as tape:
            loss = tf.nn.compute_average_loss(tf.nn.sparse_softmax_cross_entropy_with_logits(y, model(x)))
        model.optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    @tf.function
    def step(batch):
        return strategy.reduce("SUM", strategy.run(on_a_replica, args=batch), axis=None)

    if "fit" in sys.argv:
        model.fit(data, verbose=0)
    for batch in strategy.experimental_distribute_dataset(data):
        step(batch)
"""


def torchrun():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = ["--master-addr", "127.0.0.1", "--master-port", str(free.getsockname()[1])]
    return [str(Path(sys.executable).with_name("torchrun")), "--nproc-per-node", "2", *address]


def test_ranks_that_disagree_about_what_is_novel_both_finish(tmp_path):
    result = check(tmp_path, DDP, *torchrun())
    result.assert_clean()
    assert (result.coverage["steps"], result.coverage["samples"]) == (120, 120)
    assert result.coverage["steps_computed"] < 30
    assert "exchange of gradients" in result.not_covered


def test_a_model_that_talks_to_other_ranks_is_never_replayed(tmp_path):
    result = check(tmp_path, DDP, *torchrun(), args=["collective"])
    result.assert_clean()
    assert result.coverage["steps_computed"] == 120


def test_ranks_shorten_the_same_passes_and_are_stopped_together(tmp_path):
    result = check(tmp_path, DDP, *torchrun(), args=["endless"], grace=3)
    result.assert_clean("partial")
    assert "later passes cut short" in result.not_covered
    assert "did not pass" not in result.not_covered


def test_forked_ranks_that_part_ways_are_run_again_in_step(tmp_path):
    result = check(
        tmp_path,
        """
        import torch, torch.distributed as dist

        def train(rank):
            dist.init_process_group("gloo", "file://" + __file__ + ".meeting", rank=rank, world_size=2)
            model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
            optimizer = torch.optim.SGD(model.parameters(), 9)
            for _ in range(3):
                optimizer.zero_grad()
                model(torch.full((2, 1), 3.0 if rank else -1.0)).mean().backward()
                optimizer.step()
            if model.module.weight > 0:  # the same on both, if they have exchanged gradients
                dist.recv(torch.ones(1), 1 - rank)
            dist.barrier()

        torch.multiprocessing.start_processes(train, nprocs=2, start_method="fork")
        """,
        grace=3,
    )
    result.assert_clean()
    assert (result.coverage["steps"], result.coverage["steps_computed"]) == (6, 6)
    assert "running them again in step" in result.err


def test_a_fault_on_one_rank_gives_one_report(tmp_path):
    checked = check(tmp_path, DDP, *torchrun(), args=["bad"])
    real = run(tmp_path, DDP, *torchrun(), "train.py", "bad")
    for result in (checked, real):
        assert (result.finding["cause"], result.finding["when"]["rank"]) == ("label-range", 1)
        assert ((result.out + result.err).count("on rank 1"), result.status) == (1, 1)
    assert (checked.indices, real.indices) == ([101, 116], [101])


@pytest.mark.parametrize("command", [check, run])
def test_lightnings_own_launcher(command, tmp_path):
    result = command(tmp_path, LIGHTNING)
    assert (result.finding["cause"], result.indices) == ("odd-sample", [50])
    assert result.finding["when"]["rank"] == 1


def test_mirrored_strategy_under_keras(tmp_path):
    result = check(tmp_path, MIRRORED, args=["fit"])
    assert (result.finding["cause"], result.files) == ("odd-sample", ["61.npy", "90.npy"])
    assert (result.finding["samples_complete"], result.coverage["samples"]) == (True, 96)


@pytest.mark.parametrize("command", [check, run])
def test_mirrored_strategy_in_a_loop(command, tmp_path):
    result = command(tmp_path, MIRRORED)
    assert (result.finding["cause"], result.files) == ("label-range", ["77.npy"])
    assert result.finding["when"]["step"] == 9


def test_a_large_cuda_model_is_checked_under_both_kinds_of_fsdp(tmp_path):
    result = check(
        tmp_path,
        """
        import os, torch, torch.distributed as dist
        from torch import nn
        from torch.distributed import fsdp
        dist.init_process_group("nccl")
        torch.cuda.set_device(rank := int(os.environ["LOCAL_RANK"]))
        with torch.device("meta"):
            body = nn.Sequential(*(nn.Linear(16384, 16384) for _ in range(4)))
        mesh = dist.device_mesh.init_device_mesh("cuda", (2,))
        for unit in (*body, body):
            fsdp.fully_shard(unit, mesh=mesh, mp_policy=fsdp.MixedPrecisionPolicy(torch.bfloat16))
        body.to_empty(device="cuda").set_requires_gradient_sync(True)
        head = nn.Linear(16384, 5)
        head = fsdp.FullyShardedDataParallel(head, device_id=rank, mixed_precision=fsdp.MixedPrecision(torch.bfloat16))
        optimizer = torch.optim.AdamW([*body.parameters(), *head.parameters()])
        data = [(torch.rand(16384), 7 if i == 33 else i % 5) for i in range(40)]
        sampler = torch.utils.data.DistributedSampler(data, shuffle=False)
        for x, y in torch.utils.data.DataLoader(data, 2, sampler=sampler):
            loss = nn.functional.cross_entropy(head(body(x.cuda())), y.cuda())
            loss.backward()
            head.clip_grad_norm_(1.0)
            optimizer.step()
            optimizer.zero_grad()
            dist.all_reduce(loss.detach())
        """,
        *torchrun(),
        env={"CUDA_VISIBLE_DEVICES": ""},
    )
    finding = result.finding
    assert (finding["cause"], finding["when"]["rank"], result.indices) == ("label-range", 1, [33])
    assert "FSDP's own work" in result.not_covered
    assert result.report["memory"]["optimizer"] >= 4 * 16384**2 * 8 / 2
