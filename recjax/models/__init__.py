"""The models. Registering one here gives it the command line, saving and the contract tests."""

from recjax.models.bpr import BPR
from recjax.models.interface import Model, SequenceModel
from recjax.models.pnfrec import PNFRec
from recjax.models.popular import Popular
from recjax.models.sasrec import SASRec

__all__ = ["BPR", "MODELS", "Model", "PNFRec", "Popular", "SASRec", "SequenceModel"]

MODELS: dict[str, type[Model]] = {
    "popular": Popular,
    "bpr": BPR,
    "sasrec": SASRec,
    "pnfrec": PNFRec,
}
