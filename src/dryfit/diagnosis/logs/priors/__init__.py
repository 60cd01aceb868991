"""The table of priors: how likely each cause is, given only an error in a log.

Each cause has a function that yields its guesses, and the first guess that applies counts.
"""

from dryfit.diagnosis.logs.priors import batches, model, samples, targets

PRIORS = {
    "checkpoint-shape": model.checkpoint_shape,
    "unreadable-sample": samples.unreadable_sample,
    "lossy-mask": samples.lossy_mask,
    "label-range": samples.label_range,
    "empty-sample": samples.empty_sample,
    "unpaired-data": samples.unpaired_data,
    "frozen-signature": batches.frozen_signature,
    "batch-of-one": batches.batch_of_one,
    "fixed-batch-size": batches.fixed_batch_size,
    "odd-sample": samples.odd_sample,
    "ragged-batch": batches.ragged_batch,
    "axis-order": model.axis_order,
    "merged-axes": batches.merged_axes,
    "input-too-small": model.input_too_small,
    "stride-mismatch": model.stride_mismatch,
    "stride-rounding": model.stride_rounding,
    "feature-size": model.feature_size,
    "input-mismatch": model.input_mismatch,
    "reshape-size": model.reshape_size,
    "label-encoding": targets.label_encoding,
    "head-size": targets.head_size,
    "target-shape": targets.target_shape,
    "silent-broadcast": targets.silent_broadcast,
    "shape-mismatch": targets.shape_mismatch,
}
