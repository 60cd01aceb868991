"""The one way to change another library: patches, import hooks and the audit hook."""
