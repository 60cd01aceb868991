"""Tell which ops of a traced graph can be run again with nothing to show for it afterwards."""

from __future__ import annotations

from typing import Any

from dryfit.frameworks.tensorflow import private

# TensorFlow marks every op that has an effect as stateful, but for these.
_UNMARKED = ("PyFunc", "EagerPyFunc", "Inplace", "XlaCallModule")
_ONLY_READ = frozenset(
    """Assert ReadFile ReadVariableOp ResourceGather ResourceGatherNd VariableShape
    LookupTableFindV2 LookupTableSizeV2 TFRecordDataset TFRecordDatasetV2 TextLineDataset
    TensorSliceDataset TensorDataset RangeDataset StatefulPartitionedCall If While Case""".split()
)
# A data pipeline draws from kernels of its own, so a draw outside it does not move them on.
RANDOM = frozenset("RandomUniform RandomUniformInt RandomStandardNormal TruncatedNormal".split())


def is_harmless(op: Any, allowed: frozenset[str] = frozenset()) -> bool:
    may_act = private.is_stateful(op) and op.type not in _ONLY_READ and op.type not in allowed
    if may_act or op.type.startswith(_UNMARKED):
        return False
    inner = (each for graph in private.graphs_called_by(op) for each in graph.get_operations())
    return all(is_harmless(each, allowed) for each in inner)
