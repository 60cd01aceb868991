"""The look at ids that comes before a GPU's kernel agrees with the CPU's kernel."""

import pytest
from running import python, write

pytestmark = pytest.mark.framework

PROGRAM = """
    import torch
    from torch.nn import functional as F
    from dryfit.frameworks.torch.gpu.ids import TAKES_IDS, has_stray_ids

    class Looking(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function.__name__ in TAKES_IDS:
                seen.append(has_stray_ids(function.__name__, args, kwargs or {}))
            return function(*args, **kwargs or {})

    CALLS = '''
        table[ids]; table[:, ids]; table[..., ids]; table[None, ids, 0]; table[ids, ids]
        table[ids.tolist()]; table[ids.numpy()]; cube[torch.ones(5, 4, dtype=bool), ids[:1]]
        table.__setitem__(ids, 0); table.index_put((ids,), torch.ones(4))
        table.index_select(1, ids); torch.index_select(table, dim=0, index=ids)
        F.embedding(ids, table); torch.embedding(table, ids); F.embedding_bag(ids[None], table)
        table.gather(1, ids[None]); table.scatter_add(0, ids[None], table)
        table.scatter_(1, ids[None], 1); table.scatter_reduce(1, ids[None], table, "sum")
        table.index_add(0, ids, table[:2]); table.index_copy(0, ids, table[:2])
        table.take(ids * 4); F.one_hot(ids, 5); F.one_hot(ids, num_classes=4)
        F.cross_entropy(table[:2], ids); F.nll_loss(table[:2], ids, ignore_index=4)
    '''
    for call in CALLS.strip().replace("\\n", ";").split(";"):
        for first in range(-7, 8):
            table, cube = torch.rand(5, 4), torch.rand(5, 4, 3)
            ids, seen = torch.tensor([first, 1]), []
            try:
                with Looking():
                    eval(call.strip())
                raised = False
            except (IndexError, RuntimeError):
                raised = True
            assert seen and any(seen) == raised, (call, first, raised)
"""


def test_it_finds_just_the_ids_that_the_cpu_refuses(tmp_path):
    write(tmp_path, PROGRAM)
    done = python(tmp_path, "train.py")
    assert done.returncode == 0, done.stderr
