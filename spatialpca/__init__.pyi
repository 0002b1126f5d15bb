from . import experiments as experiments
from .analysis.ordinary import pca as pca
from .core.options import set_options as set_options
from .result.result import Result as Result
from .result.result import load_result as load_result

__version__: str
