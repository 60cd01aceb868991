"""Keep a rehearsal from reaching object stores, hubs and experiment trackers."""
