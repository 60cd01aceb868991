"""Keep count of the data: its passes, batches and samples."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from dryfit.evidence.columns import RowBlock
from dryfit.evidence.data import Batch, Feed, Field, Row, Stain
from dryfit.evidence.graph import Place, Shape, Stack
from dryfit.evidence.journal import MemoryJournal, Writer
from dryfit.evidence.run import Phase
from dryfit.tracing import frames
from dryfit.tracing.data.describer import Describer
from dryfit.tracing.data.sample_log import SampleLog
from dryfit.tracing.data.sources import Source
from dryfit.tracing.graph import arrays
from dryfit.tracing.policy.novelty import Novelty

# Data that is rebuilt at another length every epoch must not count as unseen for ever.
_MOST_FEEDS_AT_ONE_PLACE = 12
# A sampler may draw from a few samples for ever, and that is no first pass.
_MOST_DRAWS_OF_EACH = 4
_MOST_FETCHED_AHEAD = 128

SampleReader = Callable[[], Iterator[Row | RowBlock]]


@dataclass(eq=False)
class FeedState:
    """The live state of one feed."""

    info: Feed
    batches: int | None  # in a pass, where the end is visible
    unseen: bool = True  # no pass over it has ended yet
    read_rest: SampleReader | None = None  # yields the samples that are still unread
    source: Source | None = None
    rows_with_batches: bool = False  # each batch comes with the rows of its samples
    recent: deque[Delivery] = field(default_factory=lambda: deque(maxlen=_MOST_FETCHED_AHEAD))
    restarts: bool = False  # the search reads the data again from its start
    finite: bool = False  # the search is sure to end
    batched: bool = True  # what it delivers has a batch axis
    itemised: bool = False  # its samples are entered one by one, not counted by the batch
    in_order: bool = False  # a library fetches ahead of the steps, and skips no batch
    out_of_step: bool = False  # the script has fetched ahead, or skipped a batch
    searched: bool = False  # the search has started it over
    failed: bool = False  # it could not make a batch of its first pass
    phase: Phase | None = None
    epoch: int = -1
    position: int = 0
    delivered: int = 0  # batches, over all passes
    counted: int = 0  # distinct samples
    drawn: int = 0  # samples, with repeats, as of the latest batch
    counted_then: int = 0
    usual_size: int | None = None
    short_size: int | None = None
    alike: Sequence[Field] | None = None  # the shapes of all samples so far; empty if they vary
    describer: Describer = field(default_factory=Describer)
    novelty: Novelty = field(default_factory=Novelty)

    def begin_pass(self) -> None:
        if self.epoch < 0 or self.position:
            self.epoch += 1
        self.position = 0

    def brings_unread_data(self, size: int) -> bool:
        """Called for each batch, once its samples have been counted."""
        has_new_samples, self.counted_then = self.counted > self.counted_then, self.counted
        self.drawn += size
        if self.unseen and self.itemised and size and self.info.length:
            return has_new_samples or self.drawn <= _MOST_DRAWS_OF_EACH * self.info.length
        return self.unseen and self.delivered < (self.batches or 0)


@dataclass(eq=False)
class Delivery:
    """One batch on its way to a step."""

    batch: Batch
    feed: FeedState | None = None
    epoch: int | None = None
    position: int | None = None
    claimed: bool = False
    stains: frozenset[Stain] = frozenset()


class Feeds:
    """Every feed that the script has made, and the samples that they gave."""

    reads_tensors = True

    def __init__(self, journal: Writer | MemoryJournal) -> None:
        self.states: dict[Hashable, FeedState] = {}
        self.latest: Delivery | None = None
        self.samples = 0
        self.sample_log = SampleLog(journal)
        self._datasets: dict[Hashable, int] = {}
        self._at_place: Counter[Stack] = Counter()

    def new_describer(self) -> Describer:
        return Describer(reads_tensors=self.reads_tensors)

    def find(
        self,
        kind: str,
        built_at: Stack,
        *,
        batches: int | None,
        length: int | None = None,
        batch_size: int | None = None,
        dataset: Hashable = None,
        owner: object = None,
    ) -> FeedState:
        """The feed built at that place with that length, which a script may rebuild each epoch."""
        key: Hashable = (kind, built_at, batches, length, dataset)
        if key not in self.states:
            self._at_place[built_at] += 1
            fresh = self._at_place[built_at] <= _MOST_FEEDS_AT_ONE_PLACE
            key = key if fresh else (kind, built_at)
            number = self._datasets.setdefault(dataset or key, len(self._datasets))
            info = Feed(
                len(self.states), number, kind, built_at, length, batch_size, _sample_code(owner)
            )
            self.states.setdefault(
                key, FeedState(info, batches, fresh, describer=self.new_describer())
            )
        return self.states[key]

    def deliver(
        self, feed: FeedState, value: Any, rows: Sequence[Row] = (), files: Sequence[str] = ()
    ) -> Delivery:
        fields = feed.describer.fields(value)
        size = (feed.batched and len(rows)) or arrays.batch_size(fields)
        feed.usual_size = feed.usual_size or size
        if size and feed.usual_size and size < feed.usual_size:
            feed.short_size = size
        if feed.unseen and not feed.itemised:
            count = size or 1 if feed.batched else 1
            feed.counted += count
            self.samples += count
            each = [*map(_per_sample, fields)] if feed.batched else fields
            self.sample_log.tally(each, count)
            feed.alike = each if feed.alike in (None, each) else ()
        usual, short = feed.usual_size, feed.short_size
        batch = Batch(fields, size, feed.info, usual, short, rows, tuple(files))
        self.latest = Delivery(batch, feed, feed.epoch, feed.position)
        feed.position += 1
        feed.delivered += 1
        if feed.position == feed.batches:
            feed.unseen = False
        return self.latest

    def undelivered(self, feed: FeedState, rows: Sequence[Row] = ()) -> Delivery:
        """Stands for the batch that could not be made."""
        feed.failed = feed.unseen
        batch = Batch((), len(rows) or None, feed.info, feed.usual_size, rows=tuple(rows))
        return Delivery(batch, feed, feed.epoch, feed.position)

    def wants_samples(self, feed: FeedState) -> bool:
        return feed.unseen

    def enter(self, feed: FeedState, rows: Sequence[Row], read_at: Stack = ()) -> int:
        """Write down the samples that are new, and say how many were."""
        count = self._keep(feed, rows, read_at)
        self.samples += count
        feed.counted += count
        return count

    def _keep(self, feed: FeedState, rows: Sequence[Row], read_at: Stack) -> int:
        return self.sample_log.enter(feed.info.dataset, rows, read_at)

    def unclaimed(self, shapes: Collection[Shape] = ()) -> Delivery | None:
        """The batch behind a step's inputs, where only order and their `shapes` can tell."""
        return None if self.latest is None or self.latest.claimed else self.latest

    def restart(self, feed: FeedState) -> None:
        """Forget a feed's samples, since its search will read them all again."""
        forgotten = self.sample_log.restart(feed.info.dataset)
        self.samples -= forgotten if feed.itemised else feed.counted
        if len({other.info.dataset for other in self.states.values() if other.counted}) <= 1:
            self.sample_log.forget_shapes()
        feed.itemised, feed.searched, feed.counted = True, True, 0

    def count_whole(self, feed: FeedState) -> None:
        """The rows of arrays in memory are all of one shape, and their ids are searched at once."""
        rest = max((feed.info.length or 0) - feed.counted, 0)
        self.sample_log.tally(feed.alike or (), rest)
        self.samples, feed.counted = self.samples + rest, feed.counted + rest

    def unread(self) -> int | None:
        """None where the only data still unread has no visible end."""
        feeds = list(self.states.values())
        read: Counter[tuple[int, int | None]] = Counter()  # two feeds may read the same samples
        for feed in feeds:
            read[feed.info.dataset, feed.info.length] += feed.counted
        open_feeds = {(feed.info.dataset, feed.info.length) for feed in feeds if feed.unseen}
        known = sum(max(length - read[key, length], 0) for key, length in open_feeds if length)
        return known or (None if any(length is None for _, length in open_feeds) else 0)


def _sample_code(dataset: object) -> Place | None:
    methods = (getattr(type(dataset), name, None) for name in ("__getitem__", "__iter__"))
    codes = filter(None, (getattr(method, "__code__", None) for method in methods))
    return next(iter(frames.users_places((c.co_filename, c.co_firstlineno) for c in codes)), None)


def _per_sample(field: Field) -> Field:
    return Field(field.key, field.shape[1:], field.dtype)


def loose_delivery(fields: Sequence[Field], files: Sequence[str] = ()) -> Delivery:
    """A batch that came from no feed that dryfit can see."""
    return Delivery(Batch(tuple(fields), arrays.batch_size(fields), files=tuple(files)))


def failed_row(position: int | None, files: Sequence[str], error: Exception) -> Row:
    at = frames.locate((frame, line) for frame, line, _ in frames.frames_of(error))[0]
    text = f"{type(error).__name__}: {str(error)[:200]}".rstrip(": ")
    return Row(position, tuple(files), (), None, text, next(iter(at), None))


def files_by_row(files: Sequence[str], size: int) -> list[tuple[str, ...]]:
    """Share the files opened for one batch among its rows, where they divide evenly."""
    each, left = divmod(len(files), size or 1)
    if left or not each:
        return [()] * size
    # Either each sample's files are read together, or all the images and then all the masks.
    kinds = [(file.rpartition("/")[0], file.rpartition(".")[2]) for file in files]
    if each > 1 and size > 1 and len(set(kinds[:size])) == 1 and kinds[0] != kinds[size]:
        return [tuple(files[row::size]) for row in range(size)]
    return [tuple(files[row * each : (row + 1) * each]) for row in range(size)]


def rows_of_batch(
    describer: Describer, value: Any, files: Sequence[str], start: int | None
) -> list[Row]:
    """Cut a ready-made batch into its samples."""
    parts = [(key, leaf) for key, leaf in arrays.leaves(value) if arrays.is_array(leaf)]
    parts = [(key, leaf) for key, leaf in parts if arrays.shape_of(leaf)]
    size = arrays.shape_of(parts[0][1])[0] if parts else 0
    if not all(describer.may_read(leaf) for _, leaf in parts):
        whole = [Field(key, arrays.shape_of(a), arrays.dtype_of(a)) for key, a in parts]
        each = [tuple(_per_sample(field) for field in whole if field.shape[0] == size)] * size
    else:
        read = [(key, arrays.values_of(leaf)) for key, leaf in parts]
        read = [(key, values) for key, values in read if values is not None and len(values) == size]
        each = [
            tuple(field for key, values in read for field in describer.fields(values[row], key))
            for row in range(size)
        ]
    return [
        Row(None if start is None else start + row, own, fields)
        for row, (own, fields) in enumerate(zip(files_by_row(files, size), each, strict=True))
    ]
