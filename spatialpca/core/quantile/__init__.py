"""Composite quantile PCA (Lim and Oh) on blocks of cells."""
