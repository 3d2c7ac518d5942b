"""Which of a session's entries still count, after its rewinds and compactions."""

from collections.abc import Sequence

from neo_tui.session.entries import Compacted, Entry, Rewound
from neo_tui.session.log import END, Log


def live_entries(
    log: Log, kinds: Sequence[type[Entry]] = (), summarised: bool = True
) -> list[Entry]:
    """All that no rewind took back. Without `summarised`, only from the last compaction on."""
    spans, start, stop = [], 0, END
    for marker in reversed(log.read(kinds=[Rewound] if summarised else [Rewound, Compacted])):
        if marker.position >= stop:
            continue
        if not isinstance(marker.entry, Rewound):
            start = marker.position
            break
        spans.append((marker.position + 1, stop))
        stop = marker.entry.to
    spans.append((start, stop))
    return [each.entry for span in reversed(spans) for each in log.read(*span, kinds)]
