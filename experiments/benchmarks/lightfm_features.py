"""The worker that fits LightFM on ids and features. It runs in the peers' environment."""

import importlib.metadata
from typing import Any

import lightfm
import numpy as np
import scipy.sparse as sp

from experiments.benchmarks.jobs import CORES, DIM, Job, timed, work

# Its time grows with the stored values, and the fringes of a number's encoding tell it nothing.
_LEAST_VALUE = 0.3


def _features(job: Job, role: str, ids: float, fields: float) -> sp.csr_matrix:
    """An identity feature for each id that has events, and the fields, each kind with a factor."""
    encoded = sp.csr_matrix(sp.load_npz(job.folder / f"{role}_features.npz"))
    is_text = np.load(job.folder / f"{role}_text.npy")[encoded.indices]
    kept = np.where(is_text, job.settings["text"], encoded.data >= _LEAST_VALUE)
    encoded.data *= fields * kept
    has_events = job.train.getnnz(axis=int(role == "user")) > 0
    matrix = sp.hstack([sp.diags(ids * has_events.astype("f")), encoded], "csr", np.float32)
    matrix.eliminate_zeros()
    return matrix


def run(job: Job) -> tuple[np.ndarray, dict[str, Any]]:
    settings, trained = job.settings, int(job.train.indices.max()) + 1
    users = _features(job, "user", 1.0, settings["user_fields"])
    items = _features(job, "item", settings["item_ids"], settings["item_fields"])
    l2 = {"item_alpha": settings["l2"], "user_alpha": settings["l2"]}
    model = lightfm.LightFM(DIM, loss="warp", learning_rate=settings["rate"], **l2)
    # New items are left out of training, where they could only ever be negatives.
    inputs = (job.train[:, :trained].tocoo(), users, items[:trained])
    _, seconds = timed(lambda: model.fit(*inputs, epochs=settings["epochs"], num_threads=CORES))
    biases, vectors = model.get_item_representations(items)
    scores = model.get_user_representations(users)[1] @ vectors.T + biases
    scores[job.train.nonzero()] = -np.inf
    scores[:, ~np.load(job.folder / "allowed.npy")] = -np.inf
    measured = {"seconds": seconds, "version": importlib.metadata.version("lightfm-next")}
    return np.argsort(-scores, axis=1)[:, : job.k], measured


if __name__ == "__main__":
    work(run)
