"""The shape errors of PyTorch's layers and losses."""

from dryfit.logs.templates import Meaning

WORDINGS = (
    *Meaning("checkpoint", "sizes").worded(
        "copying a param with shape {left} from checkpoint, the shape in current model is {right}",
        "copying a param of {right} from checkpoint, where the shape is {left} in current model",
        "whose dimensions in the model are {right} and whose dimensions in the checkpoint are "
        "{left}",
    ),
    *Meaning("loss", "sizes", wants="same").worded(
        "Target size ({right}) must be the same as input size ({left})",
        "Using a target size ({right}) that is different to the input size ({left}) is deprecated",
        "input and target shapes do not match: input {left}, target {right}",
        "Target and input must have the same number of elements. target nelement ({b}) != input "
        "nelement ({a})",
    ),
    *Meaning("loss", "sizes", wants="ids", axis=0).worded(
        "Expected input batch_size ({a}) to match target batch_size ({b})"
    ),
    *Meaning("loss", "sizes", wants="ids", class_axis=1).worded(
        "Expected target size {wanted}, got {right}",
        "size mismatch (got input: {left} , target: {right}",
        "input and target batch or spatial sizes dont match: target {right}, input {left}",
    ),
    *Meaning("loss", "rank", wants="ids", ranks=(1, 2)).worded(
        "1D target tensor expected, multi-target not supported",
        "multi-target not supported",
        "Expected floating point type for target with class probabilities",
    ),
    *Meaning("loss", "rank", wants="ids", ranks=(3, 3)).worded(
        "only batches of spatial targets supported (3D tensors) but got targets of dimension: {n}",
        "only batches of spatial targets supported (3D tensors) but got targets of size: : {right}",
        "only batches of spatial targets supported (3D tensors) but got targets of size: {right}",
    ),
    *Meaning("loss", "rank", wants="ids").worded("For 1D input, 1D target must have size 1"),
    *Meaning("layer", "sizes", operation="the class weights").worded(
        "weight tensor should be defined either for all {b} classes or no classes but got weight "
        "tensor of shape: [{a}]",
        "weight tensor should be defined either for all or no classes",
    ),
    *Meaning("layer", "sizes", operation="the convolution", axis=1).worded(
        "expected input{left} to have {b} channels, but got {a} channels instead"
    ),
    *Meaning("layer", "rank").worded(
        "(batched) input to {name}, but got input of size: {left}",
        "Expected {n}-dimensional input for {#}-dimensional weight {_}, but got {m}-dimensional "
        "input of size {left}",
        "Expected {n}-dimensional input for {#}-dimensional weight ..., but got input of size "
        "{left}",
        "expected {n}D input (got {m}D input)",
        "or {n}D input (got {m}D input)",
        "{name}: Expected input to be {#}D or {n}D, got {m}D",
        "Expected input to be {#}-D or {n}-D but received {m}-D tensor",
        "input must have {n} dimensions, got {m}",
        "(batch mode) tensor expected for input",
        "(batch mode) tensor with optional 0 dim batch size for input, but got:{left}",
        "query should be unbatched 2D or batched {n}D tensor but received {m}-D",
        "Input and output must have the same number of spatial dimensions",
        "Got {m}D input, but ... mode needs {n}D input",
        "pic should be 2/{n} dimensional. Got {m} dimensions",
        "Expected tensor to be a tensor image of size",
    ),
    *Meaning("layer", "rank", operation="the hidden state").worded(
        "input, hx and cx should also be {n}-D but got ({m}-D",
        "input, hx should also be {n}-D but got {m}-D",
    ),
    *Meaning("layer", "sizes", operation="the hidden state").worded(
        "Expected hidden size {right}, got {left}",
        "Expected hidden[{#}] size {right}, got {left}",
        "hidden{#} has inconsistent hidden_size: got {a}, expected {b}",
    ),
    *Meaning("layer", "sizes", operation="the recurrent layer").worded(
        "input.size(-1) must be equal to input_size. Expected {b}, got {a}",
        "input has inconsistent input_size: got {a} expected {b}",
    ),
    *Meaning("layer", "sizes", operation="the norm").worded(
        "running_mean should contain {a} elements not {b}",
        "expected inputs size at dim={#} to match num_features ({b}), but got: {a}",
        "Expected weight to be a vector of size equal to the number of channels in input, but got "
        "weight of shape [{b}] and input of shape [{#}, {a}",
        "Expected number of channels in input to be divisible by num_groups, but got input of "
        "shape {left}",
    ),
    *Meaning("layer", "sizes", operation="the norm", axis=-1).worded(
        "expected input with shape [*, {b}], but got input of size{left}",
        "Given normalized_shape={_}, expected input with shape",
    ),
    *Meaning("layer", "sizes", operation="the attention").worded(
        "was expecting embedding dimension of {b}, but got {a}",
        "the feature number of src and tgt must be equal to d_model",
    ),
    *Meaning("layer", "sizes", operation="the attention mask").worded(
        "attn_mask is {left}, but should be {right}",
        "key_padding_mask shape of {right}, but got {left}",
        "Expected key_padded_mask.shape[{#}] to be {b}, but got {a}",
        "the batch number of src and tgt must be equal",
    ),
    *Meaning("window", "window").worded(
        "Calculated padded input size per channel: {left}. Kernel size: {right}",
        "Given input size: ({left}). Calculated output size:",
        "Output size is too small",
        "maximum size for tensor at dimension {#} is {a} but size is {b}",
        "Padding size should be less than the corresponding input dimension",
        "Invalid computed output size: {#}",
        "Required crop size {right} is larger th... input image size {left}",
        "Input and output sizes should be greater than 0",
        "Expected more than 1 spatial element when training, got input size {left}",
    ),
    *Meaning("layer", "single", operation="batch norm").worded(
        "Expected more than 1 value per channel when training, got input size {left}"
    ),
)
