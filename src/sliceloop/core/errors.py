"""The one exception for mistakes that the user can fix."""

import difflib
from collections.abc import Iterable

_MOST_LISTED = 20


class UserError(ValueError):
    """A user's mistake. The message is one line: the file, the cause and the fix."""


def unknown(what: str, name: str, known: Iterable[str]) -> UserError:
    """The error for a name that is not one of ``known``, with the nearest suggested."""
    names = list(known)
    close = difflib.get_close_matches(name.lower(), names, n=1)
    hint = f"did you mean {close[0]!r}? " if close else ""
    if len(names) > _MOST_LISTED:
        names = [*difflib.get_close_matches(name.lower(), names, _MOST_LISTED, 0), "and others"]
    return UserError(f"unknown {what} {name!r}; {hint}choose from {', '.join(names)}")
