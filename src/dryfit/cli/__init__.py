"""The `dryfit` command. Each subcommand is the function `command` in the module of its name."""

from __future__ import annotations

import importlib
import sys

import click

from dryfit import settings
from dryfit.errors import UsageError
from dryfit.report.text import printable

_WRONG_USAGE = 2
_COMMANDS = ("check", "fix", "run", "scan", "explain", "causes")


class _LazyGroup(click.Group):
    """Imports only the command that was asked for, which keeps start-up short."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="dryfit", message="dryfit %(version)s")
@click.pass_context
def commands(ctx: click.Context) -> None:
    """Find tensor-shape faults in a training script, without changing it.

    Defaults for the options may be set under [tool.dryfit] in pyproject.toml.
    """
    name = ctx.invoked_subcommand or ""
    command = commands.get_command(ctx, name)
    options = [p for p in command.params if isinstance(p, click.Option)] if command else []
    # `dryfit causes` has no options, and is where an error in the settings sends the user.
    chosen = {f"--{key}": value for key, value in settings.defaults().items()} if options else {}
    ctx.default_map = {
        name: {p.name: chosen[flag] for p in options for flag in p.opts if flag in chosen}
    }


def main() -> None:
    try:
        # Click expands `*` and `~` on Windows, which would change a script's arguments.
        commands(prog_name="dryfit", windows_expand_args=sys.argv[1:2] == ["scan"])
    except UsageError as error:
        click.echo(f"dryfit: {printable(str(error))}", err=True)
        sys.exit(_WRONG_USAGE)
