"""The frameworks' shape errors, as templates. The first that fits a message is used."""

from __future__ import annotations

from dryfit.evidence.log import Complaint
from dryfit.logs.forms import jax, keras, libraries, numpy, tensorflow, torch, torch_nn

FORMS = (
    *torch_nn.FORMS,
    *torch.FORMS,
    *keras.FORMS,
    *tensorflow.FORMS,
    *jax.FORMS,
    *numpy.FORMS,
    *libraries.FORMS,
    *keras.WRAPPERS,
)


def complaint_in(message: str) -> Complaint | None:
    """`message` is as `templates.plain` gives it."""
    lowered = message.lower()
    # Compiling every pattern would take longer than all the rest of the command.
    candidates = [form for form in FORMS if form.anchor in lowered]
    return next(filter(None, (form.read(message) for form in candidates)), None)
