"""`dryfit scan`, from paths to an outcome."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field

from dryfit.diagnosis.names import require_known
from dryfit.diagnosis.stored.diagnose import judge
from dryfit.errors import UsageError, show_if_debugging
from dryfit.evidence.gc_pause import collector_off
from dryfit.evidence.survey import NOT_DATA, Survey
from dryfit.findings import Coverage, Report, Verdict
from dryfit.report.outcome import Outcome
from dryfit.report.overview import Overview
from dryfit.report.progress import ProgressBar
from dryfit.scanning import left_out, summary
from dryfit.scanning.dispatch import Dispatcher, Job, Workers
from dryfit.scanning.layouts import declared, manifests, parts, recognise
from dryfit.scanning.layouts.grouping import FileGroup, group_files, tables_apart
from dryfit.scanning.layouts.partners import Match
from dryfit.scanning.listing import Listing, list_files
from dryfit.scanning.pool import LocalPool


@dataclass(frozen=True)
class ScanOptions:
    classes: int | None = None
    decode: bool = False
    cluster: str | None = None
    ignore: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.classes is not None and (type(self.classes) is not int or self.classes < 1):
            raise UsageError("the number of classes must be a whole number, 1 or more")
        require_known(self.ignore)


def run_scan(
    paths: Sequence[str], options: ScanOptions, progress: ProgressBar
) -> tuple[Outcome, Overview]:
    if not paths:
        raise UsageError("give a folder, a file or a URL to scan")
    with closing(_workers(options.cluster)) as workers, closing(progress):
        return scan_with(workers, paths, options, progress)


def _workers(cluster: str | None) -> Workers:
    if cluster is None:
        return LocalPool()
    from dryfit.scanning.cluster import Cluster

    return Cluster(cluster)


def scan_with(
    workers: Workers, paths: Sequence[str], options: ScanOptions, progress: ProgressBar
) -> tuple[Outcome, Overview]:
    scan = _Scan(workers, options, progress)
    try:
        with collector_off():
            progress.say("listing files")
            survey = scan.survey(list_files(paths))
            progress.say("comparing")
            return scan.conclude(survey)
    except UsageError:
        raise
    except KeyboardInterrupt:
        report = Report(
            "partial", coverage=Coverage(not_covered=("everything: it was interrupted",))
        )
        return Outcome(report, cut_short=True), Overview()
    except Exception as error:
        show_if_debugging()
        reason = f"everything: dryfit itself failed with {error!r}"
        return Outcome(Report("inconclusive", coverage=Coverage(not_covered=(reason,)))), Overview()


@dataclass
class _Scan:
    workers: Workers
    options: ScanOptions
    progress: ProgressBar
    groups: list[FileGroup] = field(default_factory=list)
    matches: list[Match] = field(default_factory=list)
    unlisted: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    followed: set[str] = field(default_factory=set)  # manifests
    was_interrupted: bool = False

    def survey(self, listing: Listing) -> Survey:
        self._take(listing)
        named = manifests.follow(self.groups)
        if named.outside and not self.was_interrupted:
            self._take(list_files(sorted(named.outside)))
            named = manifests.follow(self.groups)
        self.followed = named.followed
        return recognise.survey_of(self.groups, self.matches, named)

    def _take(self, listing: Listing) -> None:
        groups, dispatcher = group_files(listing), Dispatcher(self.workers, listing.unopenable)
        self.matches += parts.assign(groups, dispatcher)
        groups = [each for group in groups for each in tables_apart(group)]
        self.gaps += declared.set_limits(groups, self.options.classes, listing.unopenable)
        self.groups += groups
        self.unlisted += listing.gaps
        jobs = []
        for group in groups:
            if group.format is None:
                group.readings = [NOT_DATA] * len(group.files)
            else:
                job = Job(group.files, group.format, group.role, group.limit, self.options.decode)
                group.readings, group.ids = job.readings, job.ids
                jobs.append(job)
        try:
            dispatcher.read(jobs, self.progress.advance)
        except KeyboardInterrupt:
            self.was_interrupted = True

    def conclude(self, survey: Survey) -> tuple[Outcome, Overview]:
        judged = judge(survey, self.options.ignore)
        overview = summary.overview(self.groups, survey.layouts)
        unread = [*self.unlisted, *left_out.unread(self.groups), *judged.troubles]
        gaps = [*unread, *self.gaps, *survey.gaps, *judged.gaps]
        gaps += left_out.by_design(self.groups, self.options.decode)
        samples = summary.samples(self.groups, self.followed)
        verdict: Verdict = "partial" if unread else "fits"
        if any(finding.severity == "error" for finding in judged.findings):
            verdict = "faulty"
        elif not samples and not unread:
            verdict = "inconclusive"
            gaps.insert(0, "everything: no file is in a format that dryfit reads")
        covered = Coverage(samples=samples, not_covered=tuple(dict.fromkeys(gaps)))
        report = Report(
            verdict, judged.findings, covered, summary.data(overview), layouts=overview.layouts
        )
        return Outcome(report, cut_short=self.was_interrupted), overview
