"""`dryfit causes`."""

from __future__ import annotations

import click

from dryfit.diagnosis.catalogue import CAUSES
from dryfit.diagnosis.names import require_known


@click.command("causes")
@click.argument("name", required=False)
def command(name: str | None) -> None:
    """List the causes that dryfit can name, or describe one."""
    if name is not None:
        require_known([name])
        click.echo(CAUSES[name].manual)
        return
    width = max(map(len, CAUSES))
    for cause in sorted(CAUSES.values(), key=lambda cause: cause.name):
        click.echo(f"{cause.name:{width}}  {cause.summary}")
