from .core.options import set_options as set_options

__version__: str
