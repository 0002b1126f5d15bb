"""Whether two spellings stand for the same units."""

import re
from collections import Counter
from typing import Any

from ..core.messages import warn

_FACTOR = re.compile(r"(/?)\s*([^\W\d]+)(?:\^|\*\*)?([-+]?\d+)?[\s.*]*")
_SPELLINGS = {
    "K": "(deg(ree)?s?_?)?k(elvins?)?",
    "degC": "(deg(ree)?s?_?)?c(elsius)?",
    "d": "d|days?",
    "h": "h|hrs?|hours?",
    "s": "secs?|seconds?",
    "month": "mon|months?",
    "year": "yr|years?",
    "m": "met(er|re)s?",
    "mm": "mm|millimet(er|re)s?",
    "hPa": "hpa|mb|mbar|millibars?",
}


def plain_units(units: Any) -> str:
    """One spelling for ``mm/day``, ``mm d-1`` and ``mm day**-1``. Nothing is converted."""
    text = "" if units is None else str(units).strip()
    text = re.sub(r"(?i)\b(deg(ree)?s?) ", r"\1_", text.replace(" per ", "/").replace("°", "deg"))
    if _FACTOR.sub("", text):
        return text
    powers: Counter[str] = Counter()
    for slash, word, power in _FACTOR.findall(text):
        symbols = (
            name for name, spelled in _SPELLINGS.items() if re.fullmatch(spelled, word, re.I)
        )
        powers[next(symbols, word)] += int(power or 1) * (-1 if slash else 1)
    return " ".join(f"{symbol}{power}" for symbol, power in sorted(powers.items()))


def warn_of_other_units(units: Any, other: Any, what: str) -> None:
    """Only a warning, since arithmetic leaves a field's ``units`` attribute as it was."""
    if units and other and plain_units(units) != plain_units(other):
        warn(f"the field is in {units!r}, but {what} in {other!r}")
