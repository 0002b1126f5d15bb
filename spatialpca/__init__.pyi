from . import experiments as experiments
from .analysis.heldout import reconstruction_error as reconstruction_error
from .analysis.kendall import kendall_pca as kendall_pca
from .analysis.kendall import kendall_tau as kendall_tau
from .analysis.ordinary import pca as pca
from .analysis.quantile import quantile_pca as quantile_pca
from .analysis.resampling import bootstrap as bootstrap
from .analysis.sparsity import choose_n_nonzero as choose_n_nonzero
from .analysis.sparsity import sparse_path as sparse_path
from .core.options import set_options as set_options
from .fields.anomaly import anomalies as anomalies
from .fields.catalog import open_catalog as open_catalog
from .fields.opening import open_field as open_field
from .fields.periods import select_time as select_time
from .fields.region import select_region as select_region
from .fields.season import seasonal as seasonal
from .plot.figures import plot_comparison as plot_comparison
from .plot.figures import plot_map as plot_map
from .plot.figures import plot_modes as plot_modes
from .plot.scree import plot_scree as plot_scree
from .plot.series import plot_pcs as plot_pcs
from .result.compare import congruence as congruence
from .result.compare import subspace_angles as subspace_angles
from .result.result import Result as Result
from .result.result import load_result as load_result

__version__: str
