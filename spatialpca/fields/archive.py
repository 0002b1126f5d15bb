"""Remote archives with a file for each year, month or day, named by a pattern."""

import fnmatch
import re
from calendar import monthrange
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

from ..core.messages import warn
from .download import by_hand, cache_path, fetch, list_folder
from .periods import period_limits

PLACEHOLDER = re.compile(r"\{(year|month|day)\}")


def files_for_period(pattern: str, opened: Any, start: Any, end: Any, refresh: bool) -> list[str]:
    """Local copies of just the files that a period needs, of an archive that began at ``opened``.

    A ``*`` in the pattern's file name stands for a part that varies.
    """
    first, last = period_limits(start, end, "time")
    first = max(first, period_limits(opened, None, "start")[0])
    names = _names(pattern, first[:3], min(last[:3], date.today().timetuple()[:3]))
    if not names:
        raise ValueError(f"time {start} to {end} is outside the record, {opened} to today")
    found = _remote_files(names, refresh)
    present = [i for i, path in enumerate(found) if path]
    if not present:
        cause = f"the server has no file for {start or opened} to {end or 'today'}"
        raise FileNotFoundError(by_hand(names[0], cause))
    if holes := [names[i] for i in range(present[0], present[-1]) if not found[i]]:
        warn(f"the archive lacks {len(holes)} files, such as {holes[0]}")
    return [path for path in found if path]


def _names(pattern: str, first: tuple[int, ...], last: tuple[int, ...]) -> list[str]:
    names = (
        pattern.replace("{year}", f"{year:04}")
        .replace("{month}", f"{month:02}")
        .replace("{day}", f"{day:02}")
        for year in range(first[0], last[0] + 1)
        for month in range(1, 13)
        for day in range(1, monthrange(year, month)[1] + 1)
        if first <= (year, month, day) <= last
    )
    return list(dict.fromkeys(names))


def _remote_files(names: list[str], refresh: bool) -> list[str | None]:
    """The server is asked only about what is not in the cache. Of versions, the last is taken."""
    cached, served = cache(_list_cache), cache(list_folder)
    addresses: list[str | None] = []
    for name in names:
        folder, _, file_name = name.rpartition("/")
        matches = [] if refresh else _matching(cached(cache_path(folder)), file_name)
        matches = matches or _matching(served(f"{folder}/"), file_name)
        addresses.append(f"{folder}/{max(matches)}" if matches else None)
    fetch([address for address in addresses if address], refresh=refresh)
    return [str(cache_path(address)) if address else None for address in addresses]


def _list_cache(folder: Path) -> list[str]:
    return [path.name for path in folder.glob("*")]


def _matching(names: list[str], pattern: str) -> list[str]:
    start = re.split(r"[*?\[]", pattern)[0]  # spares compiling a pattern for each day
    return [name for name in names if name.startswith(start) and fnmatch.fnmatchcase(name, pattern)]
