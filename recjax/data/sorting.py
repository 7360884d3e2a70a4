"""Putting millions of events in order, by NumPy's vectorised sort of plain integers."""

import numpy as np

_FEW = 2**12


def order(*keys: np.ndarray) -> np.ndarray:
    """The positions sorted by the first key, then by the next. Equal ones keep their order.

    It is a radix sort whose digits are as wide as leaves room for a position below them, and
    several times as fast as `np.lexsort`. No key may be NaN.
    """
    size = len(keys[0])
    if size < _FEW:
        return np.lexsort(keys[::-1])
    bits, places, found = size.bit_length(), np.arange(size, dtype=np.uint32), None
    for key in reversed(keys):
        if found is None and (key[1:] >= key[:-1]).all():
            continue
        digits = _unsigned(key)
        for shift in range(0, int(digits.max()).bit_length(), 64 - bits):
            packed = digits.copy() if found is None else digits[found]
            packed >>= shift
            packed <<= bits
            packed |= places
            packed.sort()
            packed &= 2**bits - 1
            found = packed.view(np.int64) if found is None else found[packed.view(np.int64)]
    return np.arange(size) if found is None else found


def firsts(*keys: np.ndarray) -> np.ndarray:
    """Which elements of sorted keys differ from the one before."""
    first = np.zeros(len(keys[0]), bool)
    first[:1] = True
    for key in keys:
        first[1:] |= key[1:] != key[:-1]
    return first


def runs(*keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each run of equal elements of sorted keys starts, and its length."""
    starts = np.flatnonzero(firsts(*keys))
    return starts, np.diff(starts, append=len(keys[0]))


def at_last_time(time: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Which events share the latest time of their group. Groups are numbered from 0."""
    time = time.view(np.int64) if time.dtype.kind in "mM" else time
    latest = np.full(group.max() + 1, time.min())
    np.maximum.at(latest, group, time)
    return time == latest[group]


def _unsigned(key: np.ndarray) -> np.ndarray:
    """Small 64-bit integers in the same order as the numbers or times."""
    if key.dtype.kind == "f":
        # Floats are ordered like their bits, but for those below zero. The sum makes -0 a 0.
        bits = np.add(key, 0, dtype=np.float64).view(np.int64)
        key = np.where(bits < 0, ~bits ^ np.int64(-(2**63)), bits)
    digits = key.astype(np.uint64)
    digits -= key.min().astype(np.uint64)
    # Whole seconds in a finer unit end in zeros.
    lowest = int(np.bitwise_or.reduce(digits))
    digits >>= max((lowest & -lowest).bit_length() - 1, 0)
    return digits
