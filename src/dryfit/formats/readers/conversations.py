"""A chat: a list of turns, each with a role and what was said."""

from __future__ import annotations

from typing import Any, NamedTuple

from dryfit.evidence.survey import Array, Defect
from dryfit.formats.readers.cells import type_name
from dryfit.formats.roles import ANSWERERS, ASKERS, CHATS

ROLE_KEYS = ("role", "from", "speaker")
_CONTENT_KEYS = ("content", "value", "text", "parts", "message", "utterance")
# A turn that has one of these needs no text.
_ACTIONS = "tool_calls tool_call function_call function_calls functions refusal audio".split()
_SPEAKERS = ASKERS | ANSWERERS
_LONGEST_ROLE = 40


class Conversation(NamedTuple):
    array: Array
    defects: tuple[Defect, ...]
    characters: int


def read(key: str, turns: list[Any]) -> Conversation | None:
    """None if the list is no conversation."""
    keys = _keys_of(key, turns)
    if keys is None:
        return None
    role_key, content_key = keys
    roles, characters, defects = [], 0, dict[str, Defect]()
    for number, turn in enumerate(turns):
        role = turn.get(role_key) if isinstance(turn, dict) else None
        if isinstance(role, str):
            roles.append(role[:_LONGEST_ROLE])
            content = turn.get(content_key)
            if isinstance(content, str) and content and not content.isspace():
                characters += len(content)
                continue
            if isinstance(content, list):
                characters += sum(len(_text_of(part) or "") for part in content)
        if defect := _defect(f"{key}[{number}]", turn, role_key, content_key):
            defects.setdefault(defect.kind, defect)
    last, names = roles[-1] if roles else "", tuple(sorted(set(roles)))
    array = Array(key, (len(turns),), "turns", "conversation", mode=last, names=names)
    return Conversation(array, tuple(defects.values()), characters)


def _keys_of(key: str, turns: list[Any]) -> tuple[str, str] | None:
    """The keys of the role and of the content, from the first turn that has both."""
    is_chat, role_key = key in CHATS, None
    for turn in turns:
        for name in ROLE_KEYS if isinstance(turn, dict) else ():
            role = turn.get(name)
            if isinstance(role, str) and (is_chat or role.lower() in _SPEAKERS):
                role_key = name
                for content_key in _CONTENT_KEYS:
                    if turn.get(content_key) is not None:
                        return name, content_key
    if role_key is None or not is_chat:
        return None
    return role_key, "value" if role_key == "from" else "content"


def _defect(place: str, turn: Any, role_key: str, content_key: str) -> Defect | None:
    if not isinstance(turn, dict):
        return Defect("broken-turn", f"`{place}` is {type_name(turn)}")
    role, content = turn.get(role_key), turn.get(content_key)
    if not isinstance(role, str):
        return _without_text(place, turn, role_key)
    parts = map(_text_of, content if isinstance(content, list) else ())
    if any(map(turn.get, _ACTIONS)) or any(part is None or part.strip() for part in parts):
        return None  # a call, or a list of parts such as an image and a question
    is_spoken = role.lower() in _SPEAKERS  # a system prompt may be blank, and a tool gives anything
    if isinstance(content, (str, list)):
        return Defect("empty-turn", f"`{place}.{content_key}` is empty") if is_spoken else None
    return _without_text(place, turn, content_key) if is_spoken or content is None else None


def _text_of(part: object) -> str | None:
    """None for a part that is no text, such as an image."""
    if isinstance(part, dict) and part.get("type", "text") == "text":
        part = part.get("text", part.get("value"))
    return part if isinstance(part, str) else None


def _without_text(place: str, turn: dict[str, Any], key: str) -> Defect:
    if key in turn:
        return Defect("broken-turn", f"`{place}.{key}` is {type_name(turn[key])}")
    return Defect("broken-turn", f"`{place}` has no `{key}`")
