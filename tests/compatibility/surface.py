"""The installed dryfit's flags and Python names as a set of facts, so that additions add facts."""

import dataclasses
import inspect
import types
import typing

import click
from click.testing import CliRunner

import dryfit
from dryfit.cli import commands


def facts():
    found = [*_commands(), *_causes()]
    for name in (*dryfit.__all__, "load_ipython_extension", "unload_ipython_extension"):
        found += _python(f"dryfit.{name}", getattr(dryfit, name))
    return set(found)


def _commands():
    yield from _parameters("dryfit", commands)
    context = click.Context(commands)
    for name in commands.list_commands(context):
        yield from _parameters(f"dryfit {name}", commands.get_command(context, name))


def _parameters(name, command):
    yield f"{name} requires {sum(parameter.required for parameter in command.params)} parameters"
    for parameter in command.params:
        if isinstance(parameter, click.Argument):
            yield f"{name} takes {'many arguments' if parameter.nargs < 0 else 'an argument'}"
            continue
        for flag in (f"{name} {flag}" for flag in parameter.opts):
            yield f"{flag} takes {'nothing' if parameter.is_flag else parameter.type.name}"
            yield from (f"{flag} may be {c}" for c in getattr(parameter.type, "choices", ()))
            if parameter.multiple:
                yield f"{flag} may be repeated"
            if isinstance(parameter.default, (str, int, float)) and parameter.default:
                yield f"{flag} defaults to {parameter.default}"


def _causes():
    listing = CliRunner().invoke(commands, ["causes"]).output
    return (f"cause {line.split()[0]}" for line in listing.splitlines())


def _python(name, thing):
    if dataclasses.is_dataclass(thing):
        yield from _signature(name, thing)
        yield from _fields(name, thing)
        yield from (f"{name} has {member}" for member in dir(thing) if member[0] != "_")
    elif inspect.isclass(thing):
        yield from (f"{name} is a kind of {base.__name__}" for base in thing.__mro__[1:])
    else:
        yield from _signature(name, thing)
        hints = typing.get_type_hints(thing)
        yield f"{name} returns {_type(hints.pop('return'))}"
        for parameter, hint in hints.items():
            yield from (f"{name}({parameter}) may be {_type(kind)}" for kind in _members(hint))


def _signature(name, function):
    parameters = list(inspect.signature(function).parameters.values())
    yield f"{name} requires {[p.name for p in parameters if p.default is p.empty]}"
    for position, p in enumerate(parameters):
        if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY):
            yield f"{name}({p.name}) may be given by name"
        if p.kind is not p.KEYWORD_ONLY:
            yield f"{name}({p.name}) may be given at position {position}"
        if p.default is not p.empty and not dataclasses.is_dataclass(p.default):
            yield f"{name}({p.name}) defaults to {p.default!r}"


def _fields(path, hint):
    """By the path to each field, since the names of the inner classes are not public."""
    if dataclasses.is_dataclass(hint):
        yield f"{path} is {'frozen' if hint.__dataclass_params__.frozen else 'mutable'}"
        for name, inner in typing.get_type_hints(hint).items():
            yield f"{path}.{name} is {_type(inner)}"
            yield from _fields(f"{path}.{name}", inner)
    elif typing.get_origin(hint) is typing.Literal:
        yield from (f"{path} may be {value!r}" for value in typing.get_args(hint))
    else:
        for inner in typing.get_args(hint):
            if inner not in (dryfit.Finding, dryfit.Sample):  # which have facts of their own
                yield from _fields(path, inner)


def _members(hint):
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    return typing.get_args(hint) if is_union else (hint,)


def _type(hint):
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if len(_members(hint)) > 1:
        return " | ".join(sorted(map(_type, arguments)))
    if origin is typing.Literal:
        return type(arguments[0]).__name__
    if origin is not None:
        return f"{origin.__name__}[{', '.join(map(_type, arguments))}]"
    if dataclasses.is_dataclass(hint):
        return hint.__name__ if hint.__name__ in ("Report", "Finding", "Sample") else "record"
    return {...: "...", None: "None", type(None): "None"}.get(hint) or hint.__name__
