"""The generated page is up to date."""

import re
import runpy
from pathlib import Path


def test_the_causes_page_matches_the_rules():
    writer = runpy.run_path(str(Path(__file__).parents[2] / "docs/write_causes.py"))
    assert writer["PAGE"].read_text() == writer["text"](), "run `make docs`"


def test_every_link_between_pages_leads_somewhere():
    root = Path(__file__).parents[2]
    for page in (root / "README.md", *root.glob("docs/*.md")):
        for target, anchor in re.findall(r"\]\(([\w/.]+\.md)#?([\w-]*)\)", page.read_text()):
            headings = re.findall(r"(?m)^#+ (.*)", (page.parent / target).read_text())
            assert anchor in ("", *(h.lower().replace(" ", "-") for h in headings)), (page, target)


def test_the_architecture_page_matches_the_tree():
    root = Path(__file__).parents[2]
    page, package = (root / "docs/architecture.md").read_text(), root / "src/dryfit"
    table = page.partition("## Packages")[2].partition("## Glossary")[0]
    listed = re.findall(r"`(\w+)`", " ".join(re.findall(r"(?m)^\| (.*?) \|", table)))
    found = {path.stem for path in package.iterdir() if path.name[0] != "_"} - {"py"}
    assert set(listed) == found
    for name in re.findall(r"`(\w+/[\w/]+\.py)`", page.replace("NAME", "__init__")):
        assert (package / name).exists() or (root / name).exists(), name
