"""The random number generator behind the keys that training hands to objectives and samplers.

JAX's cryptographic generators took over a third of the time to compile a training program. This
one hashes a counter with the key, and compiles to a few instructions inside whichever kernel uses
the numbers. The keys work with all of `jax.random`.
"""

import math

import jax
import jax.extend.random
import jax.numpy as jnp
import numpy as np
from jax import lax

_U32 = np.uint32
_GOLDEN = _U32(0x9E3779B9)


def _mix(x: jax.Array) -> jax.Array:
    """A bijection of 32 bits in which each input bit flips each output bit half of the time.

    The constants are those of MurmurHash3's finaliser.
    """
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        x = lax.mul(lax.bitwise_xor(x, lax.shift_right_logical(x, _U32(shift))), _U32(factor))
    return lax.bitwise_xor(x, lax.shift_right_logical(x, _U32(16)))


def _counter(shape: tuple[int, ...]) -> jax.Array:
    return lax.iota(_U32, math.prod(shape)).reshape(shape)


def _random_bits(key: jax.Array, width: int, shape: tuple[int, ...]) -> jax.Array:
    if width == 64:
        return lax.bitcast_convert_type(_random_bits(key, 32, (*shape, 2)), jnp.uint64)
    # Or each kernel that uses the numbers would derive the key again, through all of its splits.
    key = lax.optimization_barrier(key)
    # The second word enters after a round, so that no two keys give shifted copies of one stream.
    return _mix(_mix(_counter(shape) + key[0]) ^ key[1]).astype(f"uint{width}")


def _fold_in(key: jax.Array, data: jax.Array | int) -> jax.Array:
    return _mix(key + _GOLDEN * (jnp.asarray(data, _U32)[..., None] + 1))


def _split(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    return _fold_in(key, ~_counter(shape) - 1)


def _seed(seed: jax.Array) -> jax.Array:
    return _fold_in(_counter((2,)), seed)


GENERATOR = jax.extend.random.define_prng_impl(
    key_shape=(2,),
    seed=_seed,
    split=_split,
    random_bits=_random_bits,
    fold_in=_fold_in,
    name="recjax",
    tag="recjax",
)
