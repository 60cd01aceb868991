"""Take the HTML report's pictures while the files that the script made still exist."""

from __future__ import annotations

from dryfit.checking.judgement import Judgement
from dryfit.checking.run_record import RunRecord
from dryfit.errors import show_if_debugging
from dryfit.evidence.plan import Plan
from dryfit.guard.config import RunConfig
from dryfit.guard.script_view import scripts_view
from dryfit.report.pictures import Pictures, take


def take_pictures(record: RunRecord, plan: Plan, run: RunConfig) -> Pictures:
    try:
        findings, case = Judgement(record, plan).findings(()), record.case()
        rows = [row for among in case.datasets().values() for row in among.rows if not row.error]
        read = [tuple(map(case.path, row.files)) for row in rows] if findings else []
        with scripts_view(run) as locate:
            return take(findings, read, locate)
    except Exception:  # pictures must not cost the report
        show_if_debugging()
        return Pictures()
