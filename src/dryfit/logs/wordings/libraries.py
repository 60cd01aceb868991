"""The shape errors of libraries that training scripts use beside their framework."""

from dryfit.logs.templates import Meaning

WORDINGS = (
    *Meaning("pairing", "sizes", axis=0).worded(
        "Found input variables with inconsistent numbers of samples: [{a}, {b}",
        "Length of values ({a}) does not match length of index ({b})",
        "expected length {a} but got length {b}",
        "All arrays must be of the same length",
        "x and y must have same first dimension, but have shapes ({a},... and ({b},",
    ),
    *Meaning("loss", "rank", wants="ids", ranks=(1, 2)).worded(
        "Classification metrics cant handle a mix of multi"
    ),
    *Meaning("layer", "sizes", operation="the model's input").worded(
        "X has {a} features, but ... is expecting {b} features",
        "Input image size ({a}*{#}) doesnt match model ({b}*",
        "({a}) doesnt match model ({b})",
        "Make sure that the channel dimension of the pixel values match with the one set in the "
        "configuration. Expected {b} but got {a}",
    ),
    *Meaning("layer", "rank").worded(
        "Found array with dim {m}", "Expected {n}D array, got {m}D array instead"
    ),
    *Meaning("batch", "sizes").worded("you should probably activate truncation and/or padding"),
    *Meaning("checkpoint", "sizes").worded(
        "Trying to set a tensor of shape {left} in ... (which has shape {right})",
        "You set ignore_mismatched_sizes to False",
    ),
    *Meaning("loss", "sizes").worded(
        "Predictions and targets are expected to have the same shape, but got {left} and {right}"
    ),
    *Meaning("lookup", "range", wants="ids").worded("Detected more unique values in target than"),
    *Meaning("other", "empty").worded(
        "Expected target boxes to be a tensor of shape [N, 4], got [0]"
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
