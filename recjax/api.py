"""The names that `import recjax as rj` offers."""

from recjax.compilation import cache_programs
from recjax.data import datasets, split
from recjax.data.filtering import k_core
from recjax.data.interactions import Interactions
from recjax.data.reading import read
from recjax.errors import DivergenceError, RecjaxError, UnsuitedDataError
from recjax.evaluation.comparison import Comparison, compare
from recjax.evaluation.evaluator import evaluate
from recjax.evaluation.findings import Survey
from recjax.evaluation.report import Report
from recjax.evaluation.surveying import survey
from recjax.evaluation.tuning import Tuning, tune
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
    BuyAgain,
    Hybrid,
    ItemKNN,
    PNFRec,
    Popular,
    RecentlyPopular,
    SASRec,
    Timely,
    TwoTower,
)
from recjax.recommender import Recommender, load
from recjax.serving.lists import write_lists

__all__ = [
    "ACCM",
    "BPR",
    "CDN",
    "EASE",
    "FM",
    "SVD",
    "WRMF",
    "BPRkNN",
    "BuyAgain",
    "Comparison",
    "DivergenceError",
    "Hybrid",
    "Interactions",
    "ItemKNN",
    "PNFRec",
    "Popular",
    "RecentlyPopular",
    "RecjaxError",
    "Recommender",
    "Report",
    "SASRec",
    "Survey",
    "Timely",
    "Tuning",
    "TwoTower",
    "UnsuitedDataError",
    "cache_programs",
    "compare",
    "datasets",
    "evaluate",
    "fit",
    "k_core",
    "load",
    "read",
    "split",
    "survey",
    "tune",
    "write_lists",
]
