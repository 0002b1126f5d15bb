"""Labelled EOF maps from gridded climate fields."""

import lazy_loader

# The names are listed in __init__.pyi and imported at first use, so `--help` loads no xarray.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.1.0"
