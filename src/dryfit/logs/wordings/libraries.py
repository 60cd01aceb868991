"""The shape errors of libraries that training scripts use beside their framework."""

from dryfit.evidence.log import MODELS_INPUT
from dryfit.logs.templates import Meaning

WORDINGS = (
    *Meaning("pairing", "sizes", axis=0).worded(
        "Found input variables with inconsistent numbers of samples: [{a}, {b}",
        "Length of values ({a}) does not match length of index ({b})",
        "expected length {a} but got length {b}",
        "All arrays must be of the same length",
        "x and y must have same first dimension, but have shapes ({a},... and ({b},",
        "features and ... tokens do not match",
        "while the number of ... given to the model is",
        "Number of labels={b} does not match number of samples={a}",
        "Item wrong length {a} instead of {b}",
        "Boolean index has wrong length: {a} instead of {b}",
        "Length of values does not match length of index",
        "arrays must all be same length",
    ),
    *Meaning("assign", "sizes", operation="pandas").worded(
        "Shape of passed values is {right}, indices imply {left}",
        "Length mismatch: Expected axis has {a} elements, new values have {b} elements",
        "{a} columns passed, passed data had {b} columns",
        "Columns must be same length as key",
        "Must have equal len keys and value when setting with",
        "Wrong number of items passed {b}, placement implies {a}",
    ),
    *Meaning("loss", "rank", wants="ids", ranks=(1, 2)).worded(
        "Classification metrics cant handle a mix of ...multi",
        "y should be a 1d array, got an array of shape",
        "bad input shape {_}",
    ),
    *Meaning("loss", "sizes", axis=-1).worded(
        "y_true and y_pred have different number of output ({b}!={a})",
        "contain different number of classes",
        "Number of classes in y_true not equal to the number of columns in y_score",
        "Number of classes, {b}, does not match size of target_names, {a}",
    ),
    *Meaning("layer", "sizes", operation=MODELS_INPUT).worded(
        "X has {a} features, but ... is expecting {b} features",
        "X has {a} features per sample; expecting {b}",
        "Model n_features is {b} and input n_features is {a}",
        "expects the mel input features to be of length {b}, but found {a}",
        "Input image size ({a}*{#}) doesnt match model ({b}*",
        "({a}) doesnt match model ({b})",
        "Make sure that the channel dimension of the pixel values match with the one set in the "
        "configuration. Expected {b} but got {a}",
        "Make sure that the channel dimension of the pixel values match",
        "input feature has wrong size",
        "must be divisible by patch size",
        "should be divisible by patch size",
    ),
    *Meaning("layer", "sizes", operation="the attention mask").worded(
        "Attention mask should be of size {right}, but is {left}",
        "Attention mask should have size {right}, but is {left}",
        "The provided attention mask has length {a}, but its length should be {b}",
    ),
    *Meaning("layer", "sizes", operation="the attention").worded(
        "Attention weights should be of size {right}, but is {left}",
        "attn_output should be of size {right}, but is {left}",
    ),
    *Meaning("layer", "rank", operation=MODELS_INPUT).worded(
        "Wrong shape for input_ids (shape {left}) or attention_mask",
        "Unsupported number of image dimensions: {m}",
        "Unable to infer channel dimension format",
    ),
    *Meaning("lookup", "range", wants="ids").worded(
        "y contains previously unseen labels",
        "Label values must be <= vocab_size",
        "Invalid classes inferred from unique values of y",
    ),
    *Meaning("window", "window").worded(
        "has to be smaller than sequence_length, but got mask_length: {b} and sequence_length: {a}"
    ),
    *Meaning("layer", "rank").worded(
        "Found array with dim {m}",
        "Expected {n}D array, got {m}D array instead",
        "Expected a {n}-dimensional container but got",
        "Must pass {n}-d input. shape={left}",
        "Data must be {n}-dimensional",
    ),
    *Meaning("batch", "sizes").worded(
        "you should probably activate truncation and/or padding",
        "All examples must have the same number of <eos> tokens",
    ),
    *Meaning("checkpoint", "sizes").worded(
        "Trying to set a tensor of shape {left} in ... (which has shape {right})",
        "You set ignore_mismatched_sizes to False",
    ),
    *Meaning("loss", "sizes").worded(
        "Predictions and targets are expected to have the same shape, but got {left} and {right}"
    ),
    *Meaning("lookup", "range", wants="ids").worded("Detected more unique values in target than"),
    *Meaning("other", "empty").worded(
        "Expected target boxes to be a tensor of shape [N, 4], got [0]",
        "Found array with 0 sample(s)",
        "Found array with 0 feature(s)",
    ),
    *Meaning("reshape", "count", operation="einops").worded(
        "Shape mismatch, cant divide axis of length {a} in chunks of {multiple}"
    ),
    *Meaning("layer", "sizes", operation="einops").worded("Shape mismatch, {a} != {b}"),
    *Meaning("layer", "rank", operation="einops").worded(
        "Wrong shape: expected {n} dims. Received {m}-dim tensor"
    ),
    *Meaning("layer", "sizes", operation="the colour conversion").worded(
        "Invalid number of channels in input image"
    ),
    *Meaning("other", "unreadable").worded(
        "cannot identify image file",
        "image file is truncated",
        "broken data stream when reading image file",
        "Truncated File Read",
        "(-215:Assertion failed) !_src.empty()",
        "(-215:Assertion failed) !ssize.empty()",
        "Unsupported image file. Only",
        "Format not recognised",
        "file does not start with RIFF id",
    ),
)
