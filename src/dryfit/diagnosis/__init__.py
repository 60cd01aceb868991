"""Evidence in, findings out. Each cause has one file: its documentation, example and rule."""
