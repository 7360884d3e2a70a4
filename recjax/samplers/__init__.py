"""Distributions of negative items. Every sampler has the shape of `Sampler`."""

from recjax.samplers.adaptive import Adaptive
from recjax.samplers.geometric import Geometric
from recjax.samplers.interface import Sampler
from recjax.samplers.mixed import mixed_log_q
from recjax.samplers.popularity import Popularity
from recjax.samplers.rank_mixture import RankMixture
from recjax.samplers.uniform import Uniform

__all__ = [
    "Adaptive",
    "Geometric",
    "Popularity",
    "RankMixture",
    "Sampler",
    "Uniform",
    "mixed_log_q",
]
