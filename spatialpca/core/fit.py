"""What a method returns, before it is labelled."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

Model = dict[str, np.ndarray]
"""A result's ``eofs``, ``patterns``, ``eigenvalues`` and extras, as plain arrays by name."""


class Extra(NamedTuple):
    """A further array for the result.

    ``"cell"`` may be the last of ``dims`` and ``"sample"`` the first; they become the field's own.
    ``"cycle_group"`` runs over ``Matrix.groups``. Its values must not depend on a mode's sign.
    """

    dims: tuple[str, ...]
    values: np.ndarray
    long_name: str


@dataclass
class Fit:
    """k modes of n samples and d cells, with any signs.

    Attributes
    ----------
    eofs : (k, d), of unit length in the area-weighted space.
    pcs : (n, k).
    patterns : (k, d), such that the method's ``restore(pcs @ patterns, ...)`` is the fitted field.
    regression : (k, d), field units per standard deviation of each PC.
    deviation : (d,), the standard deviation of the values behind ``regression``.
    notes : how the fit went, as JSON values; they join the result's ``parameters``.
    """

    eofs: np.ndarray
    pcs: np.ndarray
    eigenvalues: np.ndarray
    variance_fraction: np.ndarray
    patterns: np.ndarray
    regression: np.ndarray
    deviation: np.ndarray
    converged: bool = True
    extras: dict[str, Extra] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)

    def release_maps(self) -> None:
        """Let go of the large arrays, so that each is freed as soon as it has been labelled."""
        del self.eofs, self.patterns, self.regression, self.deviation, self.extras
