"""The models. Registering one here gives it the command line, saving and the contract tests."""

from recjax.models.accm import ACCM
from recjax.models.bpr import BPR
from recjax.models.cdn import CDN
from recjax.models.interface import ContentModel, Model, SequenceModel
from recjax.models.pnfrec import PNFRec
from recjax.models.popular import Popular
from recjax.models.sasrec import SASRec
from recjax.models.two_tower import TwoTower

__all__ = [
    "ACCM",
    "BPR",
    "CDN",
    "MODELS",
    "ContentModel",
    "Model",
    "PNFRec",
    "Popular",
    "SASRec",
    "SequenceModel",
    "TwoTower",
]

MODELS: dict[str, type[Model]] = {
    "popular": Popular,
    "bpr": BPR,
    "sasrec": SASRec,
    "pnfrec": PNFRec,
    "accm": ACCM,
    "twotower": TwoTower,
    "cdn": CDN,
}
