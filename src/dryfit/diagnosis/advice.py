"""Advice that more than one rule gives."""

CONCATENATE = "concatenate them (`torch.cat`, `np.concatenate`) rather than stack them"
DECODE_AS_WRITTEN = "decode the bytes with the dtype that they were written in"
ENLARGE_INPUT = "make the input larger, pad the convolutions, or remove a stage"
EXPORT_AS_PNG = (
    "export the masks again from their source, as PNG. Clipping the ids only hides "
    "those that compression moved to another valid class."
)
HANDLE_EMPTY = (
    "handle the empty case before this line, keeping its other axes "
    "(`np.zeros((0, 4))`, a padding token), or leave those samples out of the data set"
)
NAME_THE_AXIS = (
    "name the axis to drop, as in `squeeze(-1)`, so that a batch of one keeps its batch axis"
)
OTHER_VERSION = "use a version of {} or a function of your own that keeps {}"
ROWS_TO_IDS = (
    "turn them into ids with `argmax`, or use the loss for one-hot rows (in Keras, the one "
    "without `sparse_`)"
)
SAME_ROWS = "make both from the same rows. Cutting the longer to fit may pair the wrong ones."
SAME_SIZES = "pad, cut or resize the inputs and the targets in the same way"
SIZE_FROM_BATCH = "take the size from the batch itself, as in `x.shape[0]`"
