"""Seed every generator, so that a program that shuffles meets its fault at the same step."""

from dryfit.patching.imports import after_import

del __file__  # or dryfit would take this for one of the program's modules

after_import("random", lambda random: random.seed(0))
after_import("numpy.random", lambda random: random.seed(0))
after_import("torch", lambda torch: torch.default_generator.manual_seed(0))
after_import("tensorflow", lambda tf: tf.random.set_seed(0))
