"""`dryfit.watch()`, inside a program."""

import json

import pytest
from reports.support import example
from running import check, python, write

pytestmark = pytest.mark.framework

ATTRIBUTES = """
    def attributes():
        names = [name for name in list(sys.modules) if name.split(".")[0] != "dryfit"]
        owners = [sys.modules[name] for name in names]
        owners += [v for m in owners for v in list(vars(m).values()) if type(v).__mro__[-2:-1] == (type,)]
        return [v for owner in owners for v in list(vars(owner).values())]

    def is_dryfits(value):
        value = value.__func__ if type(value) is staticmethod else value
        if type(value) is type(attributes):
            return "/dryfit/" in value.__code__.co_filename and value.__module__[:6] != "dryfit"
        return type(value).__name__ == "_Unbound"
"""


def test_it_explains_and_leaves_the_model_and_the_frameworks_as_they_were(tmp_path):
    write(
        tmp_path,
        ATTRIBUTES
        + """
    import copy, sys, dryfit, einops, h5py, jax, keras, numpy as np, torch
    from torch import nn

    class Averaging(nn.Linear):
        def forward(self, x):
            self.weight.data.mul_(0.9)
            self.bias.data = self.bias.data + 1
            return x

    model = nn.Sequential(Averaging(2, 2), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(7, 2))
    loader = torch.utils.data.DataLoader(torch.rand(12, 8), 4, num_workers=1, persistent_workers=True)
    scorer = keras.Sequential([keras.layers.Dense(1)])
    scorer.compile("sgd", "mse")
    try:
        with dryfit.watch(report="report.json"):
            assert any(map(is_dryfits, attributes()))
            scorer.fit(np.ones((4, 2)), np.ones(4), verbose=0)
            for batch in loader:
                try:
                    model(batch)
                finally:
                    state, random = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    except RuntimeError as error:
        assert str(error).startswith("mat1 and mat2")
    assert all(torch.equal(value, state[name]) for name, value in model.state_dict().items())
    assert torch.equal(random, torch.get_rng_state())
    assert not any(map(is_dryfits, attributes()))
    assert "dryfit" not in type(scorer.train_function).__module__
    assert not any("dryfit" in type(finder).__module__ for finder in sys.meta_path)
    assert not torch.overrides._get_current_function_mode_stack()
    print([tuple(batch.shape) for batch in loader])
    """,
    )
    done = python(tmp_path, "train.py")
    assert done.stdout == "[(4, 8), (4, 8), (4, 8)]\n", done.stderr
    assert "error[input-mismatch]" in done.stderr
    assert "`dryfit check train.py`" in done.stderr
    assert json.loads((tmp_path / "report.json").read_text())["verdict"] == "faulty"


def test_the_manuals_example(tmp_path):
    write(tmp_path, example("run.md", "python"))
    done = python(tmp_path, "train.py")
    assert "error[feature-size]" in done.stderr
    assert "RuntimeError: mat1 and mat2" in done.stderr
    assert done.returncode == 1


def test_other_errors_pass_in_silence(tmp_path):
    write(tmp_path, "import dryfit\nwith dryfit.watch(), dryfit.watch():\n    open('missing')")
    done = python(tmp_path, "train.py")
    assert done.stderr.startswith("Traceback")
    assert "dryfit" not in done.stderr


def test_under_a_check_it_stands_aside(tmp_path):
    source = "import dryfit, numpy as np\nwith dryfit.watch():\n    np.ones(3) + np.ones(4)"
    result = check(tmp_path, source)
    assert result.report["verdict"] == "faulty"
    assert "- dryfit -" not in result.err
