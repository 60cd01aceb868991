"""The frameworks' shape errors, as templates. The first that fits a message is used."""

from __future__ import annotations

from dryfit.evidence.log import ErrorFacts
from dryfit.logs.wordings import jax, keras, libraries, numpy, tensorflow, torch, torch_nn

WORDINGS = (
    *torch_nn.WORDINGS,
    *torch.WORDINGS,
    *keras.WORDINGS,
    *tensorflow.WORDINGS,
    *jax.WORDINGS,
    *numpy.WORDINGS,
    *libraries.WORDINGS,
    *keras.WRAPPERS,
)


def facts_in(message: str) -> ErrorFacts | None:
    """`message` is as `templates.plain` gives it."""
    lowered = message.lower()
    # Compiling every pattern would take longer than all the rest of the command.
    candidates = [wording for wording in WORDINGS if wording.anchor in lowered]
    return next(filter(None, (wording.read(message) for wording in candidates)), None)
