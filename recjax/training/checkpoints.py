"""The state of a fit on disk, through Orbax, so that a killed fit can resume."""

import logging
import time
from pathlib import Path
from typing import Any, cast

import jax
import numpy as np

from recjax import sharding
from recjax.errors import RecjaxError
from recjax.files import PathLike

_OVERHEAD = 0.1


class Checkpoints:
    """A folder that holds the latest checkpoint of one fit.

    Args:
        folder: It is made if it is missing. Other files in it are left alone.
        fingerprint: Equal for two fits that give the same result.
    """

    def __init__(self, folder: PathLike, fingerprint: str) -> None:
        import orbax.checkpoint as ocp  # slow to import

        self._args, self._folder, self._fingerprint = ocp.args, folder, fingerprint
        self._due = 0.0
        options = ocp.CheckpointManagerOptions(
            max_to_keep=1, step_prefix="recjax_epoch", enable_async_checkpointing=False
        )
        logging.getLogger("absl").setLevel(logging.ERROR)
        try:
            self._manager = ocp.CheckpointManager(
                Path(folder).expanduser().resolve(), options=options
            )
        except OSError as error:
            raise RecjaxError(f"Cannot keep checkpoints in {folder}: {error}.") from error

    def save(self, epoch: int, state: Any, notes: dict[str, Any], *, last: bool) -> None:
        """Writes a pytree and JSON notes, unless saving would take over a tenth of the time."""
        began = time.perf_counter()
        if last or sharding.agreed(began >= self._due):
            notes = notes | {"devices": jax.device_count(), "shapes": _shapes(state)}
            items = self._args.Composite(
                state=self._args.StandardSave(_numbered(state)),
                notes=self._args.JsonSave({**notes, "epoch": epoch, "fit": self._fingerprint}),
            )
            try:
                self._manager.save(epoch, args=items)
            except (OSError, ValueError) as error:
                raise RecjaxError(
                    f"Cannot write a checkpoint in {self._folder}: {error}."
                ) from error
            self._due = began + (time.perf_counter() - began) / _OVERHEAD

    def notes(self) -> dict[str, Any] | None:
        """Those of the latest checkpoint, with its `"epoch"`; `None` if there is none."""
        if self._manager.latest_step() is None:
            return None
        notes = self._restored(notes=self._args.JsonRestore())["notes"]
        if notes["fit"] != self._fingerprint:
            raise RecjaxError(
                f"{self._folder} holds a checkpoint of another fit: its data, settings, seed or "
                "version of recjax differ. Choose another folder, or delete this one."
            )
        return notes

    def state(self, like: Any) -> Any:
        """The pytree of the latest checkpoint, in the shapes and on the devices of `like`."""
        notes = cast(dict[str, Any], self.notes())
        if notes["shapes"] != _shapes(like):
            raise RecjaxError(
                f"The checkpoint in {self._folder} is laid out for other devices than this fit "
                f"uses. Resume as it was started, when JAX saw {notes['devices']} of them."
            )
        found = self._restored(state=self._args.StandardRestore(_numbered(like)))["state"]
        leaves, layout = jax.tree.flatten(like)
        return jax.tree.unflatten(
            layout, [found.get(str(n), leaf) for n, leaf in enumerate(leaves)]
        )

    def _restored(self, **items: Any) -> Any:
        try:
            return self._manager.restore(None, args=self._args.Composite(**items))
        except Exception as error:  # Orbax raises this very class for damaged arrays
            cause = str(error).partition("\n")[0][:200]
            raise RecjaxError(f"The checkpoint in {self._folder} is damaged: {cause}") from error


def _shapes(tree: Any) -> list[list[int]]:
    """Tables are padded to split evenly, so their shapes follow the devices."""
    return [list(np.shape(leaf)) for leaf in jax.tree.leaves(tree)]


def _numbered(tree: Any) -> dict[str, Any]:
    """The leaves, but for empty arrays, which Orbax refuses."""
    leaves = jax.tree.leaves(tree)
    if jax.process_count() > 1:
        # It also refuses an array that one host keeps on a device of its own.
        leaves = [np.asarray(x) if getattr(x, "is_fully_addressable", False) else x for x in leaves]
    return {str(number): leaf for number, leaf in enumerate(leaves) if leaf.size}
