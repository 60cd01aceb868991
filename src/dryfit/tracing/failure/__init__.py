"""Turn an exception into evidence."""
