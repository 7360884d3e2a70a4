"""The names that `import recjax as rj` offers."""

from recjax.data import datasets, split
from recjax.data.filtering import k_core
from recjax.data.interactions import Interactions
from recjax.data.reading import read
from recjax.errors import DivergenceError, RecjaxError, UnsuitedDataError
from recjax.evaluation.comparison import Comparison, compare
from recjax.evaluation.evaluator import evaluate
from recjax.evaluation.report import Report
from recjax.fitting import fit
from recjax.models import (
    ACCM,
    BPR,
    CDN,
    EASE,
    FM,
    SVD,
    WRMF,
    BPRkNN,
    ItemKNN,
    PNFRec,
    Popular,
    SASRec,
    TwoTower,
)
from recjax.recommender import Recommender, load

__all__ = [
    "ACCM",
    "BPR",
    "CDN",
    "EASE",
    "FM",
    "SVD",
    "WRMF",
    "BPRkNN",
    "Comparison",
    "DivergenceError",
    "Interactions",
    "ItemKNN",
    "PNFRec",
    "Popular",
    "RecjaxError",
    "Recommender",
    "Report",
    "SASRec",
    "TwoTower",
    "UnsuitedDataError",
    "compare",
    "datasets",
    "evaluate",
    "fit",
    "k_core",
    "load",
    "read",
    "split",
]
