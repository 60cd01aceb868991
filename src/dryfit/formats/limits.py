"""Where a reader stops, so that no file takes all the memory or time. docs/scan.md lists them."""

from dryfit.formats.request import Unread

MIB = 1 << 20

PIXELS = 178_956_970  # decoded at once; Pillow refuses more by default
DECODED_BYTES = 1024 * MIB  # of an array that can only be decoded whole
INFLATED_BYTES = 2048 * MIB  # that a compressed stream may grow to, whatever its size...
INFLATION = 200  # ...or this many times its size, if that is more
RECORD_BYTES = 256 * MIB  # of one record or member that is held in memory
TEXT_BYTES = 64 * MIB  # of one label file, header or line
MEMBERS = 2_000_000  # arrays in one file

WORKER_BYTES = 4096 * MIB
# Of processor time for one file, and one more for each MiB of it.
SECONDS = 60


def in_words(size: int) -> str:
    return f"{size // MIB:,} MiB"


def require_modest(inflated: int, stored: int) -> None:
    if inflated > max(INFLATED_BYTES, INFLATION * stored):
        raise Unread(
            f"it inflates to more than {in_words(INFLATED_BYTES)} and {INFLATION} times its size"
        )
