"""Which of TRACTOR's files were captured on which day.

One capture was replayed in several trials and cut into chunks, so whole days are held out.
"""

import re
from pathlib import Path

from sliceloop.core.slices import CTRL, class_from_prefix
from sliceloop.files.labels import stem

_TRIAL_DAYS = {
    "Trial1": "first",
    "Trial2": "second",
    "Trial3": "third",
    "Trial4": "third",
    "Trial5": "11_18",
}
_TRIAL6_DAYS = {
    **dict.fromkeys(("embb_t5", "mmtc_t3", "urllc_t2"), "second"),
    **dict.fromkeys(("embb_t3r", "mmtc_t5", "urllc_t3"), "third"),
    **dict.fromkeys(("embb_t2", "mmtc_t6r", "urllc_t1r"), "11_18"),
}


def capture_of(path: Path) -> str:
    """A file's name, less the number that it has as a chunk of a longer capture."""
    return re.sub(r"_part\d+$", "", stem(path))


def recording_day(path: Path) -> str:
    """The day of a TRACTOR trace, chunk or single-UE log. Idle captures share one of their own."""
    name = capture_of(path).removesuffix("_clean")
    if class_from_prefix(name) == CTRL:
        return "ctrl"
    if known := _TRIAL_DAYS.get(path.parent.name) or _TRIAL6_DAYS.get(name):
        return known
    if date := re.search(r"\d\d_\d\d", name):
        return date[0]
    return {"_2": "second", "_3": "third"}.get(name[-2:], "first")
