"""Keep a checked script from changing the user's files, object stores and trackers."""
