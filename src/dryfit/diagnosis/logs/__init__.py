"""Guess the cause of an error in a log, where only its wording is left."""
