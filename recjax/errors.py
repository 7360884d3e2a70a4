"""Errors that name a cause the user can mend. The command line prints them without a traceback."""

import difflib
import math
import numbers
from collections.abc import Iterable


class RecjaxError(ValueError):
    """A file, table, id or option that recjax cannot work with."""


class UnsuitedDataError(RecjaxError):
    """The data lacks what a model or split needs, such as times or dislikes."""


class DivergenceError(RecjaxError):
    """Training or scoring met numbers that are not finite."""


def unknown_name(kind: str, name: object, valid: Iterable[object]) -> RecjaxError:
    """The error for a mistyped name: it gives the nearest valid name, then all of them."""
    names = [str(option) for option in valid]
    spellings = {option.lower(): option for option in names}
    nearest = difflib.get_close_matches(str(name).lower(), spellings, n=1)
    hint = f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""
    return RecjaxError(f"There is no {kind} {name!r}.{hint} Choose from: {', '.join(names)}.")


def check_whole(name: str, value: object, *, least: int, most: float = math.inf) -> None:
    """Refuses an option that is not a whole number from `least` to `most`."""
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not (whole and least <= value <= most):  # type: ignore[operator]
        bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise RecjaxError(f"{name} must be a whole number {bounds}, not {value!r}.")


def check_share(name: str, value: object) -> None:
    """Refuses an option that is not a number from 0 to 1."""
    if not (isinstance(value, numbers.Real) and 0 <= float(value) <= 1):
        raise RecjaxError(f"{name} must be a number from 0 to 1, not {value!r}.")


def check_real(name: str, value: object, *, zero: bool = False, below: float = math.inf) -> None:
    """Refuses an option that is not a finite number above zero (or zero, if allowed)."""
    number = float(value) if isinstance(value, numbers.Real) else math.nan
    if not (0 < number < below or (zero and number == 0)):
        lower = "of at least 0" if zero else "above 0"
        upper = "" if below == math.inf else f" and below {below}"
        raise RecjaxError(f"{name} must be a number {lower}{upper}, not {value!r}.")
