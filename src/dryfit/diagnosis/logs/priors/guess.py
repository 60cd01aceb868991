"""One entry of the table of priors."""

from typing import NamedTuple


class Guess(NamedTuple):
    """How well a cause fits a log. `weight` only orders guesses, and is no probability.

    It is 90 where the message almost states the cause, 70 for the usual cause of such an error,
    50 for a common one, 30 for one that the log merely allows, and 0 if the guess does not apply.
    """

    weight: int
    reason: str  # what would have happened, in words that do not claim that it did
    help: str


def guess(reason: str, help: str, *rows: tuple[int, object]) -> Guess:
    """Each row is a weight and a condition. The first row whose condition holds sets the weight."""
    return Guess(next((weight for weight, holds in rows if holds), 0), reason, help)
