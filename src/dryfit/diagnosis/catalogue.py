"""Every cause, in the order in which they are tried.

Where several fit, the one nearest the root wins: a fault in particular samples, then the batch's
size, then the model's structure, then the pairing of output and target.
"""

from dryfit.diagnosis.rules import (
    axis_order,
    batch_of_one,
    checkpoint_shape,
    empty_sample,
    feature_size,
    fixed_batch_size,
    frozen_signature,
    head_size,
    input_mismatch,
    input_too_small,
    label_encoding,
    label_range,
    lossy_mask,
    merged_axes,
    odd_sample,
    ragged_batch,
    reshape_size,
    shape_mismatch,
    silent_broadcast,
    stride_mismatch,
    stride_rounding,
    target_shape,
    unpaired_data,
    unreadable_sample,
)

CAUSES = {
    rule.CAUSE.name: rule.CAUSE
    for rule in (
        checkpoint_shape,
        unreadable_sample,
        lossy_mask,
        label_range,
        empty_sample,
        unpaired_data,
        frozen_signature,
        batch_of_one,
        fixed_batch_size,
        odd_sample,
        ragged_batch,
        axis_order,
        merged_axes,
        input_too_small,
        stride_mismatch,
        stride_rounding,
        feature_size,
        input_mismatch,
        reshape_size,
        label_encoding,
        head_size,
        target_shape,
        silent_broadcast,
        shape_mismatch,
    )
}
