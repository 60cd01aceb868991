"""The shape errors of JAX, Flax and Optax."""

from dryfit.logs.templates import Meaning

WORDINGS = (
    *Meaning("layer", "sizes", operation="the parameter").worded(
        "Inconsistent shapes between value and initializer for parameter ...: {right}, {left}",
        "Inconsistent shapes between value and initializer",
        "Initializer expected to generate shape {right} but got shape {left} instead for parameter",
        "is expected to generate shape {left}, but the existing parameter it received has shape "
        "{right}",
    ),
    *Meaning("checkpoint", "sizes").worded(
        "Requested shape: {right} is not compatible with the stored shape: {left}"
    ),
    *Meaning("contract", "sizes").worded(
        "dot_general requires contracting dimensions to have the same shape, got ({a},) and ({b},)",
        "dot_general requires contracting dimensions to have the same shape",
        "Incompatible shapes for dot: got {left} and {right}",
        "Incompatible shapes for matmul arguments: {left} and {right}",
        "for operand {#} ({a}) does not match previous terms ({b})",
    ),
    *Meaning("layer", "sizes", operation="the convolution").worded(
        "must equal the rhs input feature dimension size, but {a} // {#} != {b}"
    ),
    *Meaning("layer", "rank", operation="the convolution").worded(
        "convolution requires lhs and rhs ndim to be equal, got {m} and {n}"
    ),
    *Meaning("elementwise", "sizes").worded(
        "{name} got incompatible shapes for broadcasting: {left}, {right}",
        "Incompatible shapes for broadcasting: shapes=[{left}, {right}",
        "Incompatible shapes for broadcasting: ({left}, {right}",
    ),
    *Meaning("assign", "sizes").worded(
        "Incompatible shapes for broadcasting: {right} and requested shape {left}",
        "Cannot broadcast to shape with fewer dimensions: arr_shape={right} shape={left}",
    ),
    *Meaning("join", "sizes", operation="concatenate").worded(
        "concatenating along dimension {joined} for shapes {left}, {right}",
        "Cannot concatenate arrays with different numbers of dimensions: got {left}, {right}",
    ),
    *Meaning("reshape", "count").worded(
        "cannot reshape array of shape {left} (size {a}) into shape {right}",
        "reshape total size must be unchanged, got new_sizes {right} ...for shape {left}",
    ),
    *Meaning("reshape", "count", operation="sharding").worded(
        "should be divisible by {multiple}, but it is equal to {a}"
    ),
    *Meaning("pairing", "sizes", axis=0).worded(
        "vmap got inconsistent sizes for array axes to be mapped: ... size {a}... size {b}",
        "got inconsistent sizes for array axes to be mapped",
        "scan got values with different leading axis sizes: {a}, {b}",
    ),
    *Meaning("layer", "sizes", operation="the hidden state").worded(
        "carry input and carry output must have equal types... has type {left} but the "
        "corresponding output carry component has type {right}"
    ),
    *Meaning("signature", "sizes", operation="the compiled function").worded(
        "compiled with {right} and called with {left}"
    ),
    *Meaning("index", "rank").worded(
        "Too many indices: {m}-dimensional array indexed with {n} regular indices",
        "Too many indices for array: array has ndim of {m}, but was indexed with {n}",
        "Too many indices: array is {m}-dimensional, but {n} were indexed",
        "indices and arr must have the same number of dimensions; {m} vs. {n}",
        "cannot select an axis to squeeze out which has size not equal to one",
    ),
    *Meaning("other", "sizes").worded(
        "assert_equal_shape failed: Arrays have different shapes: [{left}, {right}"
    ),
    *Meaning("other", "unknown").worded(
        "Gradient only defined for scalar-output functions. Output had shape: {left}"
    ),
)
