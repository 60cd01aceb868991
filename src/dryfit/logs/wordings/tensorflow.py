"""TensorFlow's shape errors, from graphs and from eager code, in releases 1 and 2."""

from dryfit.evidence.log import MODELS_INPUT
from dryfit.logs.templates import Meaning

WORDINGS = (
    *Meaning("batch", "sizes", operation="batch").worded(
        "First element had shape {left} and element {position} had shape {right}",
        "Shapes are: [tensor]: {right}, [batch]: {left}",
        "Cannot batch tensors with different shapes",
        "All elements in a batch must have the same rank",
    ),
    *Meaning("batch", "sizes", operation="stack").worded(
        "Shapes of all inputs must match: values[0].shape = {left} != values[{position}].shape = "
        "{right}",
        "Shapes are {left} and {right}. From merging shape",
        "Cant convert non-rectangular Python sequence to Tensor",
        "Failed to convert a NumPy array to a Tensor (Unsupported object type numpy.ndarray)",
        "Failed to convert a NumPy array to a Tensor (Unsupported object type list)",
    ),
    *Meaning("signature", "sizes", operation="the generator's signature").worded(
        "yielded an element of shape {left} where an element of shape {right} was expected",
        "yielded an element of TensorSpec(shape={left}, ... where an element of "
        "TensorSpec(shape={right}",
    ),
    *Meaning("signature", "sizes", operation="the signature").worded(
        "Shape of tensor ... {left} is not compatible with expected shape {right}",
        "Can not cast TensorSpec(shape={left}, ... to TensorSpec(shape={right}",
        "incompatible with input_signature: inputs: ... shape={left}... input_signature: ( "
        "TensorSpec(shape={right}",
        "Python inputs incompatible with input_signature",
        "Incompatible shapes at component {#}: expected {right} but got {left}",
        "Shape mismatch in tuple component {#}. Expected {right}, got {left}",
        "Number of float values != expected. Values size: {a} but output shape: [{b}]",
        "values != expected. Values size: {a} but output shape: [{b}]",
        "Cant parse serialized Example",
        "Expect {b} fields but have {a} in record",
        "Attempted to pad to a smaller size than the input element",
        "has shape {right} before the loop, but shape {left} after one iteration",
        "enters the loop with shape {right}, but has shape {left} after one iteration",
        "enters the loop with shape",
    ),
    *Meaning("layer", "sizes", operation=MODELS_INPUT).worded(
        "Cannot feed value of shape {left} for Tensor ... which has shape {right}"
    ),
    *Meaning("loss", "sizes", wants="one-hot").worded(
        "logits and labels must be ... logits_size={left} labels_size={right}"
    ),
    *Meaning("loss", "rank", wants="ids").worded(
        "Rank of labels (received {n}) should equal rank of logits minus 1",
        "labels.shape.rank must equal logits.shape.rank - 1",
        "labels must be 1-D, but got shape",
    ),
    *Meaning("lookup", "range", wants="ids").worded(
        "Received a label value of {a} which is outside the valid range of [0, {b})",
        "labels out of bound",
        "predictions out of bound",
    ),
    *Meaning("lookup", "range").worded(
        "= {a} is not in [0, {b})",
        "does not index into",
        "slice index {a} of dimension {#} out of bounds",
    ),
    *Meaning("contract", "sizes").worded(
        "Matrix size-incompatible: In[0]: {left}, In[1]: {right}",
        "In[0] mismatch In[1] shape: {a} vs. {b}: {left} {right}",
        "Matrix size-incompatible: In[0]",
        "but are {a} and {b} for op MatMul with input shapes: {left}, {right}",
        "but are {a} and {b} for op BatchMatMulV2 with input shapes: {left}, {right}",
        "but are {a} and {b} for op Einsum",
    ),
    *Meaning("layer", "sizes", operation="the convolution", axis=-1).worded(
        "but are {a} and {b} for op Conv2D with input shapes: {left}",
        "Depth of input ({a}) is not a multiple of input depth of filter ({b}) for op ... with "
        "input shapes: {left}",
        "Depth of input ({a}) is not a multiple of input depth of filter ({b})",
        "input depth must be evenly divisible by filter depth: {a} vs {b}",
        "input and filter must have the same depth: {a} vs {b}",
        "Depth of input must be a multiple of depth of filter: {a} vs {b}",
        "Must provide as many biases as the last dimension of the input tensor: [{b}] vs. {left}",
    ),
    *Meaning("window", "window").worded(
        "Negative dimension size caused by subtracting {b} from {a} for op {name} with input "
        "shapes: {left}",
        "Negative dimension size caused by subtracting {b} from {a}",
        "Need value.shape >= size",
        "filter must not be larger than the input",
    ),
    *Meaning("elementwise", "sizes", operation="the transposed convolution", axis=1).worded(
        "of out_backprop doesnt match computed: actual = {a}, computed = {b}"
    ),
    *Meaning("join", "sizes", operation="concat").worded(
        "Dimension {axis} in both shapes must be equal: shape[0] = {left} vs. shape[{position}] = "
        "{right}",
        "Dimensions of inputs should match: shape[0] = {left} vs. shape[{position}] = {right}",
        "but are {a} and {b}. Shapes are {_} and {_}. for op ConcatV2 with input shapes: {left}, "
        "{right}, [] and with computed input tensors: input[2] = <{joined}>",
        "but are {a} and {b}. Shapes are {_} and {_}. for op ConcatV2 with input shapes: {left}, "
        "{right}",
        "Ranks of all input tensors should match: shape[0] = {left} vs. shape[{position}] = "
        "{right}",
    ),
    *Meaning("join", "rank", operation="concat", ranks=(1, 0)).worded("Cant concatenate scalars"),
    *Meaning("reshape", "count").worded(
        "Input to reshape is a tensor with {a} values, but the requested shape has {b}",
        "Input to reshape is a tensor with {a} values, but the requested shape requires a "
        "multiple of {multiple}",
        "Cannot reshape a tensor with {a} elements to shape {right} ({#} elements) for op Reshape "
        "with input shapes: {left}",
        "Cannot reshape a tensor with {a} elements to shape {right}",
        "Dimension size must be evenly divisible by {multiple} but is {a}",
        "Input to DecodeRaw has length {a} that is not a multiple of {multiple}",
    ),
    *Meaning("elementwise", "sizes").worded(
        "Dimensions must be equal, but are {a} and {b} for op {name} with input shapes: {left}, "
        "{right}",
        "Dimensions must be equal, but are {a} and {b}",
        "Incompatible shapes: {left} vs. {right}",
        "Incompatible shapes: ... vs.",
        "required broadcastable shapes",
    ),
    *Meaning("pairing", "sizes", axis=0).worded("Dimensions {a} and {b} are not compatible"),
    *Meaning("other", "sizes").worded(
        "Shapes {left} and {right} are incompatible",
        "Shapes {left} and {right} are not compatible",
        "Shapes {left} and {right} must have the same rank",
        "in both shapes must be equal, but are {a} and {b}. Shapes are {left} and {right}",
    ),
    *Meaning("other", "rank").worded("Shapes must be equal rank, but are {m} and {n}"),
    *Meaning("layer", "rank").worded(
        "must be rank {n} but is rank {m} for op {name} with input shapes: {left}",
        "must be at least rank {n} but is rank {m}",
        "Shape {left} must have rank",
        "input must be {n}-dimensional{left}",
        "must have either 3 or 4 dimensions",
        "In[0] is not a matrix",
        "must be a vector of length batch_size",
        "In[0] and In[1] ndims must be == 2: {m}",
    ),
    *Meaning("index", "rank", operation="squeeze").worded(
        "Can not squeeze dim[{axis}], expected a dimension of 1, got {#}"
    ),
    *Meaning("index", "rank").worded(
        "Index out of range using input dim {#}; input has only {m} dims",
        "Invalid reduction dimension ...{#} for input with {m} dimension",
        "Expected dimension in the range [-{m}, {#}), but got",
        "transpose expects a vector of size {m}. But input(1) is a vector of size {n}",
    ),
    *Meaning("other", "empty").worded(
        "Reduction axis {#} is empty in shape {left}",
        "Reshape cannot infer the missing input size for an empty tensor",
    ),
    *Meaning("other", "unreadable").worded(
        "Unknown image file format",
        "Input is empty",
        "jpeg::Uncompress failed",
        "Invalid JPEG data",
        "Invalid PNG",
        "Number of channels inherent in the image must be",
        "Trying to decode BMP format using a wrong op",
        "corrupted record at",
        "truncated record at",
        "Header mismatch: Expected RIFF",
    ),
)
