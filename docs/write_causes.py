"""Write causes.md from the rules, which hold their own documentation."""

from pathlib import Path

from dryfit.diagnosis.catalogue import CAUSES

PAGE = Path(__file__).with_name("causes.md")
HEAD = """\
# Causes

<!-- Made by `make docs` from src/dryfit/diagnosis/rules. -->

`dryfit causes NAME` prints the same text. Where several causes fit, dryfit reports the first of
these: a fault in particular samples, the batch's size, the model's structure, and the pairing of
output and target.
"""


def text():
    return HEAD + "".join(f"\n## {name}\n\n{CAUSES[name].manual}\n" for name in sorted(CAUSES))


if __name__ == "__main__":
    PAGE.write_text(text())
