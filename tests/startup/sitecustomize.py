"""What a test can ask of the interpreters that it starts, through the environment."""

import os
import sys
from importlib.machinery import PathFinder

del __file__  # or dryfit would take this for one of the program's modules

# Packages to treat as not installed.
if absent := os.environ.get("TEST_ABSENT", "").split():

    class Finder(PathFinder):
        @classmethod
        def find_spec(cls, name, path=None, target=None):
            return None if name in absent else super().find_spec(name, path, target)

    sys.meta_path[sys.meta_path.index(PathFinder)] = Finder

# So that a program that shuffles meets its fault at the same step each time.
if os.environ.get("TEST_SEEDED"):
    from dryfit.patching.imports import after_import

    after_import("random", lambda random: random.seed(0))
    after_import("numpy.random", lambda random: random.seed(0))
    after_import("torch", lambda torch: torch.default_generator.manual_seed(0))
    after_import("tensorflow", lambda tf: tf.random.set_seed(0))
