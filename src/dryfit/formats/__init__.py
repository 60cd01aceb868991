"""Read the facts that a data file stores, mostly from its header. It judges nothing."""
