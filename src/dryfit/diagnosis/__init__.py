"""Evidence in, findings out. `runs`, `logs` and `stored` each diagnose one sort of evidence."""
