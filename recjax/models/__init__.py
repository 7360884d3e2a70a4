"""The models. Registering one here gives it the command line, saving and the contract tests."""

from recjax.models.bpr import BPR
from recjax.models.interface import Model
from recjax.models.popular import Popular

__all__ = ["BPR", "MODELS", "Model", "Popular"]

MODELS: dict[str, type[Model]] = {
    "popular": Popular,
    "bpr": BPR,
}
