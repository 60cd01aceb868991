"""NumPy's shape errors."""

from dryfit.logs.templates import Meaning

WORDINGS = (
    *Meaning("assign", "sizes").worded(
        "could not broadcast input array from shape {right} into shape {left}",
        "value array of shape {right} could not be broadcast to indexing result of shape {left}",
        "non-broadcastable output operand with shape {left} doesnt match the broadcast shape "
        "{right}",
    ),
    *Meaning("select", "sizes").worded(
        "boolean index did not match indexed array along axis {axis}; size of axis is {a} but "
        "size of corresponding boolean axis is {b}",
        "boolean index did not match indexed array along dimension {axis}; dimension is {a} but "
        "corresponding boolean dimension is {b}",
        "indexing arrays could not be broadcast together with shapes {left} {right}",
        "boolean index did not match shape of indexed array in index {#}: got {right}, expected "
        "{left}",
    ),
    *Meaning("elementwise", "sizes").worded(
        "Mismatch is between arg {#} with shape {left} and arg {#} with shape {right}"
    ),
    *Meaning("batch", "sizes").worded(
        "The detected shape was {left} + inhomogeneous part",
        "all input arrays must have the same shape",
        "setting an array element with a sequence",
    ),
    *Meaning("join", "sizes", operation="concatenate", joined=0).worded(
        "along dimension {axis}, the array at index {#} has size {a} and the array at index "
        "{position} has size {b}",
        "all the input array dimensions except for the concatenation axis must match exactly",
    ),
    *Meaning("join", "rank", operation="concatenate").worded(
        "the array at index {#} has {m} dimension(s) and the array at index {position} has {n} "
        "dimension(s)",
        "all the input arrays must have same number of dimensions",
    ),
    *Meaning("join", "rank", operation="concatenate", ranks=(1, 0)).worded(
        "zero-dimensional arrays cannot be concatenated"
    ),
    *Meaning("contract", "sizes").worded(
        "shapes {left} and {right} not aligned: {a} (dim {#}) != {b}",
        "has a mismatch in its core dimension ... (size {b} is different from {a})",
    ),
    *Meaning("reshape", "count").worded(
        "cannot reshape array of size {a} into shape {right}",
        "buffer size must be a multiple of element size",
        "array split does not result in an equal division",
    ),
    *Meaning("lookup", "range", is_everyday=True).worded(
        "index {a} is out of bounds for axis {#} with size {b}"
    ),
    *Meaning("index", "rank").worded(
        "too many indices for array: array is {m}-dimensional, but {n} were indexed",
        "too many indices for array",
        "is out of bounds for array of dimension {m}",
        "axes dont match array",
    ),
    *Meaning("index", "rank", ranks=(0, 1)).worded(
        "iteration over a 0-d array", "len() of unsized object", "invalid index to scalar variable"
    ),
    *Meaning("other", "empty", is_everyday=True).worded(
        "attempt to get arg... of an empty sequence",
        "zero-size array to reduction operation",
        "need at least one array to",
        "a cannot be empty unless no samples are taken",
    ),
    *Meaning("other", "unreadable").worded(
        "Failed to read all data for array", "No data left in file", "EOF: reading array"
    ),
)
