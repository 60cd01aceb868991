"""The rules for stored data, which `dryfit scan` uses."""
