"""The shape errors of PyTorch's tensors and loaders."""

from dryfit.logs.templates import Meaning

WORDINGS = (
    *Meaning("elementwise", "sizes").worded(
        "The size of tensor a ({a}) must match the size of tensor b ({b}) at non-singleton "
        "dimension {axis}",
        "Attempting to broadcast a dimension of length {a} at {#}! Mismatching argument at index "
        "{#} had {right}; but expected shape should be broadcastable to {left}",
    ),
    *Meaning("assign", "sizes").worded(
        "must match the existing size ({b}) at non-singleton dimension {axis}. Target sizes: "
        "{left}. Tensor sizes: {right}",
        "The expanded size of the tensor ({a}) must match the existing size ({b}) at "
        "non-singleton dimension {axis}",
        "output with shape {left} doesnt match the broadcast shape {right}",
        "value tensor of shape {right} cannot be broadcast to indexing result of shape {left}",
        "{right}}, size={left}): the number of sizes provided",
    ),
    *Meaning("select", "sizes").worded(
        "The shape of the mask {right} at index {#} does not match the shape of the indexed "
        "tensor {left}",
        "indexing tensors could not be broadcast together with shapes {left}, {right}",
        "Size does not match at dimension {axis} expected index {right} to be ... than self {left}",
        "Expected index {right} to be ... than self {left}",
    ),
    *Meaning("select", "rank").worded("Index tensor must have the same number of dimensions as"),
    *Meaning("lookup", "range", wants="ids").worded(
        "Target {a} is out of bounds",
        "t >= 0 && t < n_classes",
        "cur_target >= 0 && cur_target < n_classes",
    ),
    *Meaning("lookup", "range", operation="one_hot", wants="ids").worded(
        "Class values must be smaller than num_classes", "Class values must be non-negative"
    ),
    *Meaning("lookup", "range").worded(
        "index out of range in self",
        "takes value {a} which is not in the valid range [0, {b})",
        "index out of range: Tried to access index {a} out of table with {b} rows",
        "srcIndex < srcSelectDimSize",
        "&& index out of bounds",
        "vectorized gather kernel index out of bounds",
        "index {a} is out of bounds for dimension {#} with size {b}",
        "index {a} out of range for tensor of size",
    ),
    *Meaning("batch", "sizes", operation="stack").worded(
        "stack expects each tensor to be equal size, but got {left} at entry {#} and {right} at "
        "entry {position}"
    ),
    *Meaning("batch", "sizes").worded(
        "each element in list of batch should be of equal size",
        "expected sequence of length {a} at dim {#} (got {b})",
    ),
    *Meaning("join", "sizes", operation="cat").worded(
        "Sizes of tensors must match except in dimension {joined}. Expected size {a} but got size "
        "{b} for tensor number {position}",
        "Sizes of tensors must match except in dimension {joined}. Got {a} and {b} in dimension "
        "{axis}",
        "Sizes of tensors must match except in dimension {axis}. Got {a} and {b}",
        "Sizes of tensors must match except in dimension {joined}. Expected {a} in dimension "
        "{axis} but got {b}",
    ),
    *Meaning("join", "rank", operation="cat").worded(
        "Tensors must have same number of dimensions: got {m} and {n}"
    ),
    *Meaning("join", "rank", operation="cat", ranks=(1, 0)).worded(
        "zero-dimensional tensor (at position {position}) cannot be concatenated"
    ),
    *Meaning("contract", "sizes").worded(
        "mat1 and mat2 shapes cannot be multiplied ({left} and {right})",
        "size mismatch, m1: {left}, m2: {right}",
        "mat1 dim 1 must match mat2 dim 0",
        "size mismatch at ...TensorMathBlas",
        "a and b must have same reduction dim, but got {left} X {right}",
        "size mismatch, got input ({#}), mat ({left}), vec ({b})",
        "inconsistent tensor size, expected tensor [{a}] and src [{b}]",
        "input and weight.T shapes cannot be multiplied ({left} and {right})",
        "subscript ... has size {b} for operand {#} which does not broadcast with previously seen "
        "size {a}",
    ),
    *Meaning("other", "sizes", operation="bmm").worded(
        "Expected size for first two dimensions of batch2 tensor to be: {left} but got: {right}"
    ),
    *Meaning("contract", "rank").worded(
        "the number of subscripts in the equation ({n}) does not match the number of dimensions "
        "({m})",
        "batch1 must be a 3D tensor",
        "batch2 must be a 3D tensor",
        "self must be a matrix",
        "mat1 must be a matrix",
        "mat2 must be a matrix",
    ),
    *Meaning("other", "sizes", operation="the hidden state", axis=0).worded(
        "Input batch size {a} doesnt match hidden{#} batch size {b}"
    ),
    *Meaning("reshape", "count").worded(
        "shape {right} is invalid for input of size {a}",
        "size {right} is invalid for input ...with {a} elements",
        "Provided sizes {right} dont multiply up to the size of dim {#} ({a})",
        "input.size({#})={a} is not divisible by {multiple}",
        "split_with_sizes expects split_sizes to sum exactly to {a}",
    ),
    *Meaning("other", "empty").worded(
        "cannot reshape tensor of 0 elements",
        "Length of all samples has to be greater than 0",
        "Expected reduction dim {#} to have non-zero size",
        "Expected reduction dim to be specified for input.numel() == 0",
        "on tensor with no elements because the operation does not have an identity",
        "Cannot pack empty tensors",
        "Expected sequence length to be larger than 0",
        "expects a non-empty TensorList",
        "expected a non-empty list of Tensors",
    ),
    *Meaning("index", "rank", ranks=(0, 1)).worded(
        "but tensor has no dimensions",
        "iteration over a 0-d tensor",
        "len() of a 0-d tensor",
        "invalid index of a 0-dim tensor",
    ),
    *Meaning("index", "rank", ranks=(1, 2)).worded(
        "Dimension out of range (expected to be in range of [-1, 0], but got 1)",
        "too many indices for tensor of dimension 1",
    ),
    *Meaning("index", "rank").worded(
        "Dimension out of range (expected to be in range of [-{m}, {#}], but got {axis})",
        "too many indices for tensor of dimension {m}",
        "input.dim() = {m} is not equal to len(dims) = {n}",
        "number of dims dont match in permute",
        "Number of dimensions of repeat dims can not be smaller",
    ),
    *Meaning("pairing", "sizes").worded("Size mismatch between tensors"),
    *Meaning("other", "unknown").worded(
        "elements cannot be converted to Scalar",
        "only one element tensors can be converted to Python scalars",
        "grad can be implicitly created only for scalar outputs",
        "selected index k out of range",
    ),
)
