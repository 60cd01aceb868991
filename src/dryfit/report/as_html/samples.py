"""A finding's offending samples, in pictures and as a list."""

from __future__ import annotations

import base64
from collections.abc import Sequence

from dryfit.findings import Finding, Sample
from dryfit.report.as_html.markup import Content, Markup, prose, tag
from dryfit.report.pictures import Pictures, pictured
from dryfit.report.thumbnails import Thumbnail
from dryfit.wording import counted

_MOST_OPEN = 10
_MOST_LISTED = 10_000


def samples(finding: Finding, pictures: Pictures) -> Content:
    found = finding.samples
    if not found:
        return None
    first, rest = found[:_MOST_OPEN], found[_MOST_OPEN:_MOST_LISTED]
    unlisted = len(found) - _MOST_LISTED
    return (
        tag("h3", counted(len(found), "offending sample")),
        None if finding.samples_complete else tag("p.dim", "There may be more in unsearched data."),
        _gallery(finding, pictures),
        _table(first),
        tag("details.more", tag("summary", f"{len(rest):,} more"), _table(rest)) if rest else None,
        tag("p.dim", f"The JSON report lists the last {unlisted:,} too.") if unlisted > 0 else None,
    )


def _gallery(finding: Finding, pictures: Pictures) -> Content:
    shown = {f: pictures.offending[f] for _, f in pictured(finding) if f in pictures.offending}
    if not any(picture.png for picture in shown.values()):
        reasons = "; ".join(dict.fromkeys(picture.facts for picture in shown.values()))
        return reasons and tag("p.dim.unpictured", prose(f"No thumbnail: {reasons}."))
    normal = pictures.normal.get(next(iter(shown)))
    return tag(
        "div.gallery",
        normal and _figure("normal", "not flagged", *normal),
        (_figure("offending", "offending", file, picture) for file, picture in shown.items()),
    )


def _figure(kind: str, label: str, file: str, picture: Thumbnail) -> Markup:
    data = f"data:image/png;base64,{base64.b64encode(picture.png or b'').decode()}"
    return tag(
        f"figure.{kind}",
        tag("p.flag", label),
        tag("div.frame", tag("img", src=data, alt=file) if picture.png else "no picture"),
        tag(
            "figcaption",
            tag("span.place", file.rpartition("/")[2], title=file),
            tag("span.dim", prose(picture.facts)),
        ),
    )


def _table(rows: Sequence[Sample]) -> Markup:
    columns: dict[str, list[Content]] = {
        "files": [[tag("div", file) for file in sample.files] for sample in rows],
        "index": ["" if sample.index is None else str(sample.index) for sample in rows],
        "record": [sample.record for sample in rows],
        "detail": [sample.detail and prose(sample.detail) for sample in rows],
    }
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    body = (
        tag("tr", (tag(f"td.{name}", cells[number]) for name, cells in filled.items()))
        for number in range(len(rows))
    )
    head = tag("tr", (tag("th", name) for name in filled))
    return tag("table", tag("thead", head), tag("tbody", body))
