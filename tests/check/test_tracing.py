"""What only a running script can show: how its data is read, its device, and its traceback."""

import pytest
from running import check

pytestmark = pytest.mark.framework


def test_a_long_ordered_pipeline_is_not_read_twice(tmp_path):
    result = check(
        tmp_path,
        """
        import atexit, numpy as np, tensorflow as tf
        calls = []
        atexit.register(lambda: print("loaded", len(calls)))

        def load(number):
            calls.append(number)
            return np.ones((8, 8, 1 if number in (1401, 1480) else 3), "float32")

        data = tf.data.Dataset.from_tensor_slices(np.arange(1500))
        for batch in data.map(lambda n: tf.numpy_function(load, [n], tf.float32)).batch(20):
            pass
        """,
    )
    assert (result.finding["cause"], result.indices) == ("odd-sample", [1401, 1480])
    assert (result.finding["samples_complete"], result.coverage["samples"]) == (True, 1500)
    assert int(result.err.split("loaded ")[1].split()[0]) < 2200


def test_a_loader_that_stops_early_on_data_already_read_leaves_nothing_unread(tmp_path):
    result = check(
        tmp_path,
        """
        import torch
        from torch.utils.data import DataLoader, TensorDataset
        data, model = TensorDataset(torch.ones(100, 4)), torch.nn.Linear(4, 1)
        for (x,) in DataLoader(data, 10):
            model(x).sum().backward()
        model(next(iter(DataLoader(data, 5)))[0])
        """,
    )
    result.assert_clean()
    assert result.coverage["samples"] == 100
    assert "unread" not in result.not_covered


def test_a_script_for_a_gpu_is_checked_on_the_cpu(tmp_path):
    result = check(
        tmp_path,
        """
        import torch
        device = torch.device("cuda:0")
        torch.cuda.set_device(0)
        model = torch.nn.Linear(4, 2).cuda()
        torch.save(model.state_dict(), "model.pt")
        model.to(device).load_state_dict(torch.load("model.pt", map_location="cuda"))
        model(torch.ones(3, 4, device="cuda") + torch.ones(3, 4).to("cuda")).sum().backward()
        torch.cuda.synchronize()
        """,
        env={"CUDA_VISIBLE_DEVICES": ""},
    )
    result.assert_clean()
    assert "checked on the CPU" in result.not_covered


def test_a_bad_id_on_an_accelerator_is_tried_on_the_cpu_first(tmp_path):
    # There may be no GPU here, so a tensor subclass plays one: not on the CPU, and opaque on failure.
    result = check(
        tmp_path,
        """
        import torch
        class OnDevice(torch.Tensor):
            is_cpu = False
            def cpu(self):
                return self.as_subclass(torch.Tensor)
            @classmethod
            def __torch_function__(cls, function, types, args=(), kwargs=None):
                if function is torch.nn.functional.embedding:
                    raise RuntimeError("CUDA error: device-side assert triggered")
                return super().__torch_function__(function, types, args, kwargs)
        torch.nn.Embedding(5, 2)(torch.tensor([[1, 9]]).as_subclass(OnDevice))
        """,
    )
    assert result.finding["message"] == "id 9 does not fit a table of 5 rows"
    assert "device-side" not in result.text


def test_a_failure_that_is_not_about_shapes_is_shown_untouched(tmp_path):
    result = check(tmp_path, "import torch\ntorch.nn.Linear(2, 2)(torch.ones(3, 2).double())")
    assert (result.status, result.report["verdict"]) == (3, "inconclusive")
    assert "RuntimeError: mat1 and mat2 must have the same dtype" in result.err
    assert 'train.py", line 2, in <module>' in result.err
    assert "dryfit/" not in result.err
