"""The shape errors of Keras 2 and Keras 3."""

from dryfit.evidence.log import MODELS_INPUT
from dryfit.logs.templates import Meaning

WORDINGS = (
    *Meaning("checkpoint", "sizes").worded(
        "variable.shape={right}, Received: value.shape={left}",
        "Weight expects shape {right}. Received saved weight with shape {left}",
        "variable shape {right}, and the assigned value shape {left} are incompatible",
        "variable shape {right} and value shape {left} are incompatible",
        "weight shape {right} is not compatible with provided weight shape {left}",
        "weight shape {right} not compatible with provided weight shape {left}",
        "has shape {right}, but the saved weight has shape {left}",
        "Received incompatible tensor with shape {left} when attempting to restore variable with "
        "shape {right}",
        "Assign requires shapes of both tensors to match. lhs shape= {right} rhs shape= {left}",
        "Shapes are {right} and {left}. for op Assign",
        "Tensors shape {left} is not compatible with supplied shape {right}",
        "Weight count mismatch for",
        "You are trying to load a weight file containing {#} layers into a model with {#} layers",
        "Layer count mismatch when loading weights",
        "with a weight list of length {#}, but the layer was expecting",
        "variables, but received {#} variables during loading",
    ),
    *Meaning("layer", "sizes", operation="the stateful layer", axis=0).worded(
        "number of samples that can be divided by the batch size. Found: {a} samples. Batch size: "
        "{b}",
        "number of samples that can be divided by the batch size",
    ),
    *Meaning("loss", "sizes").worded("when checking model target: the list of Numpy arrays"),
    *Meaning("layer", "sizes", operation=MODELS_INPUT).worded(
        "is not the size the model expected",
        "expects {#} input(s), but it received {#} input",
        "expects {#} inputs, but it received {#} input",
        "dimension of the inputs ... should be defined",
        "The shape of the input to Flatten is not fully defined",
        "as_list() is not defined on an unknown TensorShape",
        "Cannot take the length of shape with unknown rank",
    ),
    *Meaning("layer", "sizes", axis=-1).worded(
        "expected axis {axis} of input shape to have value {b}, but received input with shape "
        "{left}",
        "expected axis {axis} of input shape to have value {b} but received input with shape "
        "{left}",
        "expected axis {axis} of input shape to have value {b} but got shape {left}",
    ),
    *Meaning("layer", "sizes").worded("expected shape={right}, found shape={left}"),
    *Meaning("layer", "sizes", operation=MODELS_INPUT).worded(
        "Expected shape {right}, but input has incompatible shape {left}",
        "Error when checking input: expected ... to have shape {right} but got array with shape "
        "{left}",
        "Error when checking : expected ... to have shape {right} but got array with shape {left}",
        "Error when checking model input: expected ... to have shape {right} but got array with "
        "shape {left}",
    ),
    *Meaning("layer", "rank", operation=MODELS_INPUT).worded(
        "input: expected ... to have {n} dimensions, but got array with shape {left}",
        "Error when checking : expected ... to have {n} dimensions, but got array with shape "
        "{left}",
    ),
    *Meaning("layer", "rank").worded(
        "ndim={n}, found ndim={m}. Full shape received: {left}",
        "ndim={n}, found ndim={m}",
        "Kernel shape must have the same length as input, but received kernel of shape {right} "
        "and input of shape {left}",
    ),
    *Meaning("layer", "sizes", operation="the convolution").worded(
        "The number of input channels must be evenly divisible by kernels in_channels. Received "
        "input channels {a} and kernel in_channels {b}"
    ),
    *Meaning("loss", "sizes", wants="ids", class_axis=-1).worded(
        "must have rank (ndim) target.ndim - 1. Received: target.shape={right}, "
        "output.shape={left}",
        "up until the last dimension: target.shape={right}, output.shape={left}",
        "labels.shape={right} and logits.shape={left}",
        "The shape of labels (received {right}) should equal the shape of logits except for the "
        "last dimension (received {left})",
        "logits and labels must have the same first dimension, got logits shape {left} and labels "
        "shape {right}",
    ),
    *Meaning("loss", "sizes").worded(
        "Received: target.shape={right}, output.shape={left}",
        "must have the same shape, received ({left} vs {right})",
        "logits and labels must have the same shape ({left} vs {right})",
        "target: expected ... to have shape {left} but got array with shape {right}",
        "A target array with shape {right} was passed for an output of shape {left}",
    ),
    *Meaning("loss", "rank").worded(
        "target: expected ... to have {m} dimensions, but got array with shape {right}"
    ),
    *Meaning("loss", "rank", wants="one-hot").worded(
        "You are passing a target array of shape {right} while using as loss "
        "categorical_crossentropy"
    ),
    *Meaning("join", "sizes", operation="Concatenate", joined=-1).worded(
        "matching shapes except for the concat... input_shape=[{left}, {right}",
        "matching shapes except for the concat... inputs shapes: [{left}, {right}",
    ),
    *Meaning("elementwise", "sizes").worded(
        "Inputs have incompatible shapes. Received shapes {left} and {right}",
        "Operands could not be broadcast together with shapes {left} {right}",
        "Cannot broadcast shape, the failure dim has value {#}, which cannot be broadcasted to "
        "{#}. Input shapes are: {left} and {right}",
    ),
    *Meaning("window", "window").worded(
        "Computed output size would be ... inputs shape={left}, kernel shape={right}",
        "Computed output size would be ... input_shape={left}",
        "Computed output size would be",
        "One of the dimensions in the output is <= 0 due to downsampling ... input shape {left}",
        "Input size must be at least ... input_shape={left}",
    ),
    *Meaning("reshape", "count", operation="Reshape").worded(
        "total size of new array must be unchanged, input_shape = {left}, output_shape = {right}",
        "total size of the tensor must be unchanged... input_shape={left}, target_shape={right}",
        "total size of the tensor must be unchanged",
        "total size of new array must be unchanged",
    ),
    *Meaning("pairing", "sizes", axis=0).worded(
        "Data cardinality is ambiguous...x sizes: {a} ...y sizes: {b}",
        "Data cardinality is ambiguous",
        "arrays (...) should have the same number of samples",
        "Found {a} input samples and {b} target samples",
        "should have the same length. Found: x.shape = ({a},... y.shape = ({b},",
    ),
)

# What Keras puts before another error, which says more where it is understood.
WRAPPERS = tuple(
    Meaning("loss", "sizes").worded("Received target shape {right} and prediction shape {left}")
)
