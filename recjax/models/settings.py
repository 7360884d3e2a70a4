"""Settings that are either a name or the user's own object."""

import dataclasses
from collections.abc import Collection
from typing import Any

import jax
import numpy as np

from recjax import limits, samplers
from recjax.errors import RecjaxError, UnsuitedDataError, unknown_name

Space = dict[str, tuple[float, float] | list[Any]]
"""What `rj.tune` searches, by setting: a list of choices, or the two ends of a range.

A range is of whole numbers if both ends are, and logarithmic unless it starts at zero.
"""

SAMPLER_KINDS: dict[str, Any] = {
    name: getattr(samplers, name)
    for name in ("Adaptive", "Geometric", "Popularity", "RankMixture", "Uniform")
}
"""The samplers that a model file and the command line can spell."""

SHARED_SAMPLERS: dict[str, Any] = {
    "popularity": samplers.Popularity(0.5, 1.0),
    "uniform": samplers.Uniform(),
}
"""By name, the samplers of negatives that a whole step shares."""


@dataclasses.dataclass(frozen=True)
class NotStored:
    """Stands in a loaded model's config for the user's own code, which serving does not need."""

    name: str


def check_choice(
    setting: str, value: object, names: Collection[str], kind: Any = NotStored
) -> None:
    """Refuses a value that is neither one of `names` nor an instance of `kind`."""
    if isinstance(value, type):
        raise RecjaxError(f"{setting} takes an instance, such as {value.__name__}(), not a class.")
    if not (value in names if isinstance(value, str) else isinstance(value, (kind, NotStored))):
        raise unknown_name(setting, value, names)


def check_flag(setting: str, value: object) -> None:
    """Refuses a value that is not a truth value, such as 1 or the text `"false"`."""
    if not isinstance(value, bool | np.bool_):
        raise RecjaxError(f"{setting} must be True or False, not {value!r}.")


def several(setting: str, value: Any, count: int) -> tuple[Any, ...]:
    """The `count` values of a setting, for which a single one may stand."""
    values = tuple(value) if isinstance(value, list | tuple) else (value,) * count
    if len(values) != count:
        raise RecjaxError(f"{setting} takes one number or {count}, not {value!r}.")
    return values


def pair(config: Any, setting: str, default: Any) -> tuple[Any, ...]:
    """The two numbers of a setting, or of its default if it is `None`."""
    value = getattr(config, setting)
    values = several(setting, default if value is None else value, 2)
    return tuple(None if number is None else float(number) for number in values)


def check_square_fits(model: str, num_items: int, most: int, advice: str) -> None:
    """Refuses a catalogue that is too large for a weight for each pair of items."""
    if num_items > most:
        raise UnsuitedDataError(
            f"{model} takes at most {most:,} items, and the data has {num_items:,}: its matrix "
            f"would need {4 * num_items**2 / 2**30:,.1f} GiB. {advice}"
        )
    limits.check_memory(4.4 * num_items**2, f"{model} on {num_items:,} items", advice)


def check_trainable(config: Any) -> None:
    """Refuses a loaded config that lacks code which it was trained with."""
    for setting, value in vars(config).items():
        if isinstance(value, NotStored):
            raise RecjaxError(
                f"This config's {setting} was {value.name}, which a model file does not store. "
                f"Set it again with dataclasses.replace(config, {setting}=...)."
            )


def changed(config: Any) -> dict[str, Any]:
    """The settings that differ from their defaults."""
    fields = dataclasses.fields(config)
    return {f.name: vars(config)[f.name] for f in fields if vars(config)[f.name] != f.default}


def as_flags(config: Any) -> list[str]:
    """The flags with which the command line fits a model with these settings."""
    assignments = (f"--set={name}={value}" for name, value in changed(config).items())
    return [f"--model={type(config).__name__.lower()}", *assignments]


def traced_method(part: Any, method: str) -> jax.tree_util.Partial:
    """A method as a pytree. A pytree's own values are traced; any other object is compiled in."""
    if jax.tree_util.all_leaves([part]):
        return jax.tree_util.Partial(getattr(part, method))
    return jax.tree_util.Partial(getattr(type(part), method), part)
