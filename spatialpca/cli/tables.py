"""The PCs as CSV."""

import csv
import io
import itertools
from typing import Any

import numpy as np

from ..result.result import Result

FORMULA_STARTS = ("=", "+", "-", "@")


def pcs_csv(result: Result) -> str:
    """A column for each sample dimension and each PC; a sample without data has empty scores."""
    pcs = result.pcs
    dims = pcs.dims[:-1]
    samples = itertools.product(*(_labels(pcs[dim].values) for dim in dims))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*map(_as_text, dims), *(f"pc{mode}" for mode in pcs["mode"].values)])
    for labels, scores in zip(
        samples, pcs.values.reshape(-1, result.n_modes).tolist(), strict=True
    ):
        writer.writerow([*labels, *("" if score != score else score for score in scores)])
    return text.getvalue()


def _labels(values: np.ndarray) -> list[Any]:
    if values.dtype.kind in "fiub":
        return [str(value) for value in values]
    if values.dtype.kind == "M":
        dates = np.datetime_as_string(values, unit="s").tolist()
    elif hasattr(values[0], "calendar"):
        dates = [date.isoformat() for date in values]
    else:
        return [_as_text(v.decode(errors="replace") if isinstance(v, bytes) else v) for v in values]
    days = [date.removesuffix("T00:00:00") for date in dates]
    return dates if any("T" in day for day in days) else days


def _as_text(value: Any) -> str:
    """A leading apostrophe stops a spreadsheet from running a label as a formula."""
    text = str(value)
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text
