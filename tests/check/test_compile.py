"""Under a check, `torch.compile` gives its usual wrappers, and compiles nothing."""

import pytest
from running import check

pytestmark = pytest.mark.framework

NET = """
    import copy, io, pickle, sys, torch
    from torch import nn

    def refuse(graph, inputs):
        raise SystemExit("it was compiled")

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Linear(4, 8)
            self.head = nn.Linear(8, 3)

        def forward(self, x):
            return self.head(self.body(x).relu())

    def train(model, call, labels):
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        data = torch.utils.data.TensorDataset(torch.rand(len(labels), 4), labels)
        for x, y in torch.utils.data.DataLoader(data, 4):
            nn.functional.cross_entropy(call(x), y).backward()
            optimizer.step()

    labels = torch.arange(160) % 3
"""


def test_every_form_gives_its_wrapper_and_is_replayed(tmp_path):
    text = """
    Net()(torch.rand(2, 4))
    assert "torch._dynamo" not in sys.modules
    net = Net()
    model = torch.compile(net, backend=refuse, fullgraph=True)
    assert model._orig_mod is net and next(iter(model.state_dict())) == "_orig_mod.body.weight"
    model.load_state_dict({"_orig_mod." + k: v for k, v in net.state_dict().items()})
    torch.compiler.set_stance("default")
    train(model, model, labels)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        twin(torch.rand(2, 4))

    in_place = Net()
    in_place.compile(backend=refuse)
    train(in_place, in_place, labels)

    @torch.compile(backend=refuse, fullgraph=True)
    def decorated(x):
        return net(x)

    assert decorated.__wrapped__.__name__ == "decorated"
    train(net, decorated, labels)
    torch.export.export(Net(), (torch.rand(2, 4),))
    """
    result = check(tmp_path, NET + text, cold=True)
    result.assert_clean()
    assert result.coverage["steps"] >= 120
    assert result.coverage["steps_computed"] < 25


def test_a_fault_gets_the_finding_that_it_gets_without_compiling(tmp_path):
    text = """
    labels[150] = 3
    model = Net()
    model = torch.compile(model) if sys.argv[1:] else model
    train(model, model, labels)
    """
    plain, compiled = (check(tmp_path, NET + text, args=args) for args in ([], ["compiled"]))
    assert (plain.finding["cause"], plain.indices) == ("label-range", [150])
    assert (compiled.finding, compiled.coverage) == (plain.finding, plain.coverage)


def test_lightning_and_trainer_take_a_compiled_model(tmp_path):
    text = """
    import lightning, transformers

    class Lit(Net, lightning.LightningModule):
        def training_step(self, batch):
            return nn.functional.cross_entropy(self(batch[0]), batch[1])

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    class Scored(Net):
        def forward(self, x, labels):
            return {"loss": nn.functional.cross_entropy(super().forward(x), labels)}

    data = [(torch.rand(4), label) for label in labels]
    lit = torch.compile(Lit(), backend=refuse)
    lightning.Trainer(max_epochs=1, logger=False).fit(lit, torch.utils.data.DataLoader(data, 4))
    assert lit._compiler_ctx["compiler"] == "dynamo"
    options = transformers.TrainingArguments(
        "out", per_device_train_batch_size=4, num_train_epochs=1, torch_compile=True, report_to=[]
    )
    samples = [{"x": x, "labels": label} for x, label in data]
    transformers.Trainer(Scored(), options, train_dataset=samples).train()
    """
    result = check(tmp_path, NET + text)
    result.assert_clean()
    assert result.coverage["steps"] == 80
    assert result.coverage["steps_computed"] < 25
