"""How fast the server was, and what that means for a run that keeps many more requests in flight."""

from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

import orjson

from ds2dspy.files import write_json
from ds2dspy.previewing.forecast import Range

FORMAT_VERSION = 1
FEWEST_CALLS = 8
"""Fewer paid calls say too little of the pace."""
_LONGEST_CHAIN = 10
_OWN_SECONDS = 0.0003
"""What one call takes this process at the least, however many run at once."""


@dataclass(frozen=True)
class Pace:
    latency: float
    """Seconds that a usual call took."""
    interval: float
    """Seconds from one reply to the next, with as many calls at once as a handful of rows makes."""

    @classmethod
    def of(cls, spans: list[tuple[float, float]]) -> "Pace":
        # The busiest stretch: the first calls wait for each other, and the last have few beside them.
        spans, size = sorted(spans), max(FEWEST_CALLS, len(spans) // 4)
        stretches = (spans[start : start + size] for start in range(0, len(spans) - size + 1, size // FEWEST_CALLS))
        elapsed = min(max(end for _, end in calls) - calls[0][0] for calls in stretches)
        return cls(median(end - start for start, end in spans), elapsed / size)

    def seconds(self, calls: Range, width: int) -> tuple[float, float]:
        """If the server takes `width` requests at once and is no slower for it; and if it was already at its limit."""
        fastest = calls.low * max(self.latency / width, _OWN_SECONDS)
        slowest = calls.high * self.interval
        # Keywords, a question and its vote wait for each other, however wide the run is.
        return max(min(fastest, slowest), 3 * self.latency), slowest + _LONGEST_CHAIN * self.latency


def pace_of(spans: list[tuple[float, float]], path: Path, server: str) -> Pace | None:
    """A repeated preview gets its replies from the store, so it takes the pace that an earlier one saved in `path`."""
    if len(spans) >= FEWEST_CALLS:
        pace = Pace.of(spans)
        write_json(path, {"format_version": FORMAT_VERSION, "server": server, "pace": asdict(pace)})
        return pace
    try:
        saved = orjson.loads(path.read_bytes())
        return Pace(**saved["pace"]) if (saved["format_version"], saved["server"]) == (FORMAT_VERSION, server) else None
    except (OSError, ValueError, LookupError, TypeError):
        return None
