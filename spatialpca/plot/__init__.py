"""Maps, series and scree plots of results."""

from .figures import plot_comparison, plot_map, plot_modes
from .scree import plot_scree
from .series import plot_pcs

__all__ = ["plot_comparison", "plot_map", "plot_modes", "plot_pcs", "plot_scree"]
