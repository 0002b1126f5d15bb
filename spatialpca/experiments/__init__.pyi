from .synthetic import Planted as Planted
from .synthetic import rain_like as rain_like
