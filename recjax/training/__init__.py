"""The one training loop. A model describes its `Objective`; `train` does the rest."""

from recjax.training.driver import Plan, train
from recjax.training.muon import MUON
from recjax.training.objective import Batch, Objective, Params
from recjax.training.optimizers import SGD, Adagrad, Dense, TableOptimizer
from recjax.training.progress import Monitor, Progress, Trained
from recjax.training.steps import Learner

__all__ = [
    "MUON",
    "SGD",
    "Adagrad",
    "Batch",
    "Dense",
    "Learner",
    "Monitor",
    "Objective",
    "Params",
    "Plan",
    "Progress",
    "TableOptimizer",
    "Trained",
    "train",
]
