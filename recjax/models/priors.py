"""What features alone say of an id, in closed form."""

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg

PROJECTED = 64
_STEPS = 40


def regression(features: sp.csr_array, targets: np.ndarray, strength: float) -> np.ndarray:
    """The weights of a ridge regression, `[num_features + 1, d]`. The last row is the intercept."""
    mean, (count, size) = features.mean(axis=0), features.shape

    def normal(flat: np.ndarray) -> np.ndarray:
        weights = flat.reshape(size, -1)
        product = features.T @ (features @ weights) - count * np.outer(mean, mean @ weights)
        return (product + strength * weights).ravel()

    wanted = (features.T @ (targets - targets.mean(axis=0))).ravel()
    system = scipy.sparse.linalg.LinearOperator((len(wanted),) * 2, normal, dtype=np.float32)
    weights = scipy.sparse.linalg.cg(system, wanted, rtol=1e-4, maxiter=_STEPS)[0].reshape(size, -1)
    return np.vstack([weights, targets.mean(axis=0) - mean @ weights]).astype(np.float32)


def predicted(features: sp.csr_array, weights: np.ndarray) -> np.ndarray:
    return features @ weights[:-1] + weights[-1]


def projection(features: sp.csr_array, rng: np.random.Generator) -> np.ndarray:
    """A random direction for each feature, which is longer the fewer ids have it.

    The cosines of the projected rows are about those of the rows under inverse frequency weights.
    """
    owners = np.bincount(features.indices, minlength=features.shape[1])
    lengths = np.log(features.shape[0] / np.maximum(owners, 1)).astype(np.float32)
    return rng.standard_normal((len(owners), PROJECTED), np.float32) * lengths[:, None]
