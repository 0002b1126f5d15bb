"""Kendall's tau and the principal components of its sine. Importing a module here loads Numba."""
