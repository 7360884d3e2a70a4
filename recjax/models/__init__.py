"""The models. Registering one here gives it the command line, saving and the contract tests."""

from recjax.models.accm import ACCM
from recjax.models.bpr import BPR
from recjax.models.bpr_knn import BPRkNN
from recjax.models.cdn import CDN
from recjax.models.ease import EASE
from recjax.models.fm import FM
from recjax.models.interface import ContentModel, Model, SequenceModel
from recjax.models.item_knn import ItemKNN
from recjax.models.pnfrec import PNFRec
from recjax.models.popular import Popular
from recjax.models.sasrec import SASRec
from recjax.models.svd import SVD
from recjax.models.two_tower import TwoTower
from recjax.models.wrmf import WRMF

__all__ = [
    "ACCM",
    "BPR",
    "CDN",
    "EASE",
    "FM",
    "MODELS",
    "SVD",
    "WRMF",
    "BPRkNN",
    "ContentModel",
    "ItemKNN",
    "Model",
    "PNFRec",
    "Popular",
    "SASRec",
    "SequenceModel",
    "TwoTower",
]

MODELS: dict[str, type[Model]] = {
    "popular": Popular,
    "itemknn": ItemKNN,
    "svd": SVD,
    "wrmf": WRMF,
    "ease": EASE,
    "bpr": BPR,
    "bprknn": BPRkNN,
    "fm": FM,
    "sasrec": SASRec,
    "pnfrec": PNFRec,
    "accm": ACCM,
    "twotower": TwoTower,
    "cdn": CDN,
}
