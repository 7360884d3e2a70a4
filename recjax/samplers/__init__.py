"""Distributions of negative items. Every sampler has the shape of `Sampler`."""

from recjax.samplers.interface import Sampler
from recjax.samplers.mixed import mixed_log_q
from recjax.samplers.popularity import Popularity
from recjax.samplers.rank_mixture import RankMixture
from recjax.samplers.uniform import Uniform

__all__ = ["Popularity", "RankMixture", "Sampler", "Uniform", "mixed_log_q"]
