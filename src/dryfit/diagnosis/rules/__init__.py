"""One file for each cause. Its docstring is what `dryfit causes NAME` prints."""
