"""Find the samples behind a failure by trying them."""
