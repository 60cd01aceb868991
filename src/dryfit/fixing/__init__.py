"""`dryfit fix`: write the rules' repairs as edits, and prove them by rehearsal."""
