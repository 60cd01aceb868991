"""Take off what terminals, launchers and loggers add to a traceback."""

from __future__ import annotations

import re

# Pasting often loses the escape character, and leaves the rest of a colour code.
_COLOUR = re.compile(r"(?:\x1b|\\u001b|\\x1b|\^\[|\ufffd)\[[0-9;?]{0,30}[A-Za-z]")
_BARE_COLOUR = re.compile(r"\[\d{1,2}(?:;\d{1,3}){0,9}m")
# Copying from Colab or VS Code turns paths and line numbers into links.
_LINK = re.compile(
    r"\[([^\[\]\n]{1,400})\]\((?:https?|file|vscode[\w-]{0,40}):[^()\s]{0,600}\)"
    r"|<a href=[^<>\n]{1,600}>([^<>\n]{1,400})</a>"
)
_ESCAPED = re.compile(r'\\[n"\\t]')
_UNESCAPED = {r"\n": "\n", r"\"": '"', r"\t": "\t", "\\\\": "\\"}
_DATE = r"(?:\d{4}[-/]\d\d[-/]\d\d|\d\d/\d\d(?:/\d{2,4})?|[A-Z][a-z]{2} {1,2}\d\d?)"
_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
_LEVEL = r"(?:DEBUG|INFO|WARNING|ERROR|CRITICAL|stderr(?: F)?|stdout(?: F)?)"
_RANK = (
    r"\[(?:rank ?|default)(\d{1,6})\]:?|\[\d{1,6},(\d{1,6})\]<std(?:err|out)>:|(\d{1,5}):(?= |$)"
)
_PREFIX = re.compile(
    rf"(?:(?:{_RANK}"
    rf"|\[?(?:{_DATE}[T ])?{_TIME}\]?"
    rf"|\[?{_LEVEL}\]?(?=[ :|])"
    rf"|[IWEF]\d{{4}} {_TIME} [^\]\n]{{0,120}}\]"  # glog
    r"|\([^()\n]{0,80}pid=\d{1,9}[^()\n]{0,80}\)"  # Ray
    r"|[\w.-]{1,60} {1,20}\|"  # Docker Compose
    r"|[E>](?= )"  # pytest, and quotation
    r")(?: [-|](?= )|:)? ?){1,8}"
)
_RANK_AT_START = re.compile(rf" ?(?:\[?(?:{_DATE}[T ])?{_TIME}\]? )?(?:{_RANK})")
_BOXED_ROW = re.compile(r"^[^│]{0,120}│ ([^\s│❱╭╰][^│]{0,400}) │\s?$")
_BOX = str.maketrans(dict.fromkeys("│╭╮╰╯─", " "))


def without_codes(block: str) -> str:
    """The part of the cleaning that is cheap enough for all of a large log."""
    if "\x1b" in block or "[0m" in block or "[39m" in block:
        block = _BARE_COLOUR.sub("", _COLOUR.sub("", block))
    if '\\n  File \\"' in block:  # a traceback inside a JSON string
        block = _ESCAPED.sub(lambda escape: _UNESCAPED[escape[0]], block)
    if "](" in block or "</a>" in block:
        block = _LINK.sub(lambda link: link[1] or link[2], block)
    if "\r" in block:
        block = block.replace("\r\n", "\n").replace("\r", "\n")
    return block.replace("\xa0", " ").replace("\0", "")


def rank_of(line: str) -> int | None:
    match = _RANK_AT_START.match(line)
    return int(match[1] or match[2] or match[3]) if match else None


def bare(line: str) -> str:
    """A line without its prefixes, or the box that Rich draws around it."""
    prefix = _PREFIX.match(line)
    line = line[prefix.end() :] if prefix else line
    return line if line.isascii() else line.translate(_BOX)


def of_rank(text: str, rank: int | None) -> str:
    """Ranks write over each other, so each one's traceback is picked out of the rest."""
    lines = text.split("\n")
    if rank is not None:
        lines = [line for line in lines if rank_of(line) in (rank, None)]
    return "\n".join(map(bare, _unwrapped(lines) if "│" in text else lines))


def _unwrapped(lines: list[str]) -> list[str]:
    """Rich folds a frame's long path over several rows of its box."""
    joined: list[str] = []
    gap = None  # what goes between the last row and its continuation, if it needs one
    for line in lines:
        row = _BOXED_ROW.search(line)
        if row is None:
            joined.append(line)
            gap = None
            continue
        text = row[1].rstrip()
        if gap is None:
            joined.append(text)
        else:
            joined[-1] += (" " if text.startswith("in ") else gap) + text
        is_whole = len(joined[-1]) > 400 or re.search(r":\d+ in \S+$", joined[-1][-140:])
        gap = None if is_whole else " " * (text != row[1] or text.endswith(" in"))
    return joined
