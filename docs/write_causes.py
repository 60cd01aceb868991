"""Write causes.md from the rules, which hold their own documentation."""

from pathlib import Path

from dryfit.diagnosis.catalogue import CAUSES

PAGE = Path(__file__).with_name("causes.md")
HEAD = """\
# Causes

<!-- Made by `make docs` from src/dryfit/causes/rules. -->

`dryfit causes NAME` prints the same text. Where several causes fit, the one nearest the root
wins: a fault in particular samples, then the batch's size, then the model's structure, then the
pairing of output and target.
"""


def text():
    return HEAD + "".join(f"\n## {name}\n\n{CAUSES[name].manual}\n" for name in sorted(CAUSES))


if __name__ == "__main__":
    PAGE.write_text(text())
