"""Record tensors and the operations between them."""
