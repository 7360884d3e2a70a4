"""SASRec: a causal transformer that predicts each user's next item."""

import dataclasses
import functools
import math
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, cast

import jax
import numpy as np
import scipy.sparse as sp

from recjax import losses, nn, samplers, training
from recjax.data.timeline import Timeline, check_ordered
from recjax.data.training_set import TrainingSet
from recjax.errors import RecjaxError, UnsuitedDataError, check_real, check_whole
from recjax.models import encoding, settings
from recjax.models.interface import Vectors, cosine_vectors
from recjax.models.next_item import Contrast, Embedding, Lookup, NextItem, Task, output_vectors
from recjax.models.settings import Space
from recjax.models.spectral import spectral_vectors
from recjax.models.stream import Dislikes, Stream
from recjax.training.keys import GENERATOR

_PAIR_LOSSES = {"bce": losses.bce, "bpr": losses.bpr}
_TABLE_RATE = 12
_WARMUP = 0.05
_LARGE = 750_000
_MOST_SCORES = 2**27
_RUN = 6
_MOST_REPEATS = 0.01


@dataclasses.dataclass(frozen=True)
class SASRec:
    """Self-attention over a user's latest likes (Kang and McAuley 2018). It needs times.

    Every event counts once, repeats too, and weights are ignored but for returns. `None` lets the
    data decide.

    Attributes:
        dim: The length of the vectors.
        epochs: Each predicts about as many events as the data has. The learning rate rises over
            the first twentieth of them and falls linearly to zero.
        length: How many of the latest events a query reads. Training uses all of a history.
        blocks: The transformer's blocks.
        heads: The attention heads of a block.
        dropout: The rate on the input and on the blocks' branches, or one for each.
        loss: `"sampled_softmax"`, `"softmax"` over all items, `"bce"`, `"bpr"`, or a function with
            the signature of `rj.losses.bpr`.
        sampler: `"popularity"`, `"uniform"` or a `rj.samplers.Sampler` that ignores the query.
        negatives: How many negatives a step draws for all of its events.
        learning_rate: The peak rate of Adam. The other optimisers' rates are multiples of it.
        batch_size: About how many events a step predicts.
        init: `"spectral"` starts items that follow each other close together; or `"random"`.
        tied: Whether an item is scored by its input vector alone, without a second one added.
        events: `"likes"`; `"all"` to read and predict dislikes as if they were likes; or
            `"all_in_training"` to do that in training and read only likes afterwards.
        beta: The weight of the contrastive loss of the next like against the user's dislikes.
        similarity: That loss's `"dot"` or `"cosine"`.
        temperature: What it divides similarities by. By default 1, or 0.1 for the cosine.
    """

    SPACE: ClassVar[Space] = {
        "dim": [64, 128],
        "learning_rate": (0.001, 0.012),
        "dropout": (0.0, 0.7),
    }

    dim: int | None = None
    epochs: int | None = None
    length: int | None = None
    blocks: int = 2
    heads: int = 1
    dropout: float | tuple[float, float] | None = None
    loss: str | Callable[..., jax.Array] | None = None
    sampler: str | samplers.Sampler | None = None
    negatives: int | None = None
    learning_rate: float = 0.004
    batch_size: int | None = None
    init: str = "spectral"
    tied: bool = False
    events: str = "likes"
    beta: float = 0.0
    similarity: str = "dot"
    temperature: float | None = None

    def __post_init__(self) -> None:
        limits = {"dim": 4096, "epochs": 100_000, "length": 2048, "blocks": 64, "heads": 64}
        for name, most in (limits | {"negatives": 2**15, "batch_size": 2**16}).items():
            if getattr(self, name) is not None or name in ("blocks", "heads"):
                check_whole(name, getattr(self, name), least=int(name != "epochs"), most=most)
        if (self.dim or 64) % self.heads:
            raise RecjaxError(f"heads={self.heads} must divide dim={self.dim or 64}.")
        if self.dropout is not None:
            for rate in settings.several("dropout", self.dropout, 2):
                check_real("dropout", rate, zero=True, below=1)
        check_real("learning_rate", self.learning_rate)
        check_real("beta", self.beta, zero=True)
        if self.temperature is not None:
            check_real("temperature", self.temperature)
        if self.loss is not None:
            names = ("sampled_softmax", "softmax", *_PAIR_LOSSES)
            settings.check_choice("loss", self.loss, names, Callable)
        if self.sampler is not None:
            settings.check_choice(
                "sampler", self.sampler, settings.SHARED_SAMPLERS, samplers.Sampler
            )
        if self.loss == "softmax" and (self.sampler, self.negatives) != (None, None):
            raise RecjaxError('loss="softmax" scores every item. Leave sampler and negatives out.')
        settings.check_flag("tied", self.tied)
        settings.check_choice("init", self.init, ("spectral", "random"))
        settings.check_choice("events", self.events, ("likes", "all", "all_in_training"))
        settings.check_choice("similarity", self.similarity, ("dot", "cosine"))

    def fit(self, data: TrainingSet, *, seed: int, monitor: training.Monitor) -> training.Trained:
        timeline = data.sequences.take(self._streamed(data.sequences))
        if not len(Stream.entries(timeline, self._wanted(timeline))[0]):
            message = (
                f"No user of {data.events.name} has two likes, so {type(self).__name__} has no "
                "order to learn. Everyone gets the most popular items."
            )
            warnings.warn(message, stacklevel=3)
            tables = {self._ids: np.zeros((data.events.num_items, 1), np.float32)}
            return training.Trained(training.Params(tables, {}), [])
        learner, shapes, plan = self.setup(data, seed)
        start = functools.partial(self._start, data, cast(NextItem, learner.objective), seed)
        return training.train(learner, shapes, plan, start, seed=seed, monitor=monitor)

    def check(self, data: TrainingSet) -> None:
        check_ordered(data.events, type(self).__name__)
        if self.beta:
            check_dislikes(data, "SASRec with beta above 0")

    def setup(
        self, data: TrainingSet, seed: int = 0
    ) -> tuple[training.Learner, training.Params, training.Plan]:
        """What `training.train` needs, with every default settled by the data."""
        sequences, num_items = self._sequences(data), data.events.num_items
        streamed = self._streamed(sequences)
        timeline = sequences.take(streamed)
        wanted, sizes = self._wanted(timeline), np.bincount(timeline.user)
        stream = Stream.of(timeline, (len(sizes), num_items), wanted)
        size = len(Stream.entries(timeline if wanted is None else timeline.take(wanted))[0])
        size = max(size * len(data.sequences) // len(sequences), 1)
        dim = self.dim or (128 if size >= max(_LARGE, 100 * num_items) else 64)
        usual = np.quantile(sizes[sizes > 1], 0.75)
        length = self.length or (64 if usual > 32 else 32)
        batch_size = self.batch_size or (
            2048 if size >= _LARGE else min(max(size // 32, 256), 1024)
        )
        rows = math.ceil(batch_size / length)
        widest = max(self.negatives or 0, length * self.heads * self.blocks)
        if rows * length * widest > _MOST_SCORES:
            raise RecjaxError(
                f"A step would hold {rows * length * widest:,} scores, and the limit is "
                f"{_MOST_SCORES:,}. Lower batch_size, negatives, length, heads or blocks."
            )
        steps = math.ceil(size / (rows * length))
        epochs = self.epochs
        if epochs is None:
            epochs = max(min(round(25e6 / size), 20), 4, math.ceil(200 / steps))
        contrast = None
        if self.beta and (dislikes := Dislikes.of(sequences, streamed, length, wanted)):
            temperature = self.temperature or (0.1 if self.similarity == "cosine" else 1.0)
            contrast = Contrast(dislikes, float(self.beta), float(temperature), self.similarity)
        pair_loss = _PAIR_LOSSES.get(self.loss or "") if not callable(self.loss) else self.loss
        sampler = self.sampler or ("uniform" if pair_loss else "popularity")
        sampler = settings.SHARED_SAMPLERS[sampler] if isinstance(sampler, str) else sampler
        had_once = data.feedback.seen.nnz >= (1 - _MOST_REPEATS) * len(data.sequences)
        embedding, sizes_of_tables = self._embedding(data, timeline, dim)
        objective = NextItem(
            embedding=embedding,
            tasks=self._tasks(Task(stream, 1.0, rows), data),
            contrast=contrast,
            counts=jax.device_put(np.bincount(timeline.item, minlength=num_items).astype("i")),
            sampler_init=settings.traced_method(sampler, "init"),
            sampler_sample=settings.traced_method(sampler, "sample"),
            dropout=self._dropout(
                size / num_items * 64 / dim, 1.0 if wanted is None else float(wanted.mean())
            ),
            first_row=jax.device_put(np.random.default_rng(seed).integers(2**32, dtype=np.uint32)),
            encoder=self._encoder,
            dim=dim,
            length=length,
            negatives=self._negatives(num_items),
            pair_loss=pair_loss,
            # Then scores need not spend their capacity on ruling out all that a user has had.
            skip_seen=bool(usual > 16 and had_once),
        )
        tables = {name: jax.ShapeDtypeStruct(s, np.float32) for name, s in sizes_of_tables.items()}
        dense = jax.eval_shape(functools.partial(self._encoders, objective), np.zeros(2, np.uint32))
        rate = float(self.learning_rate)
        learner = training.Learner(
            objective, training.Adagrad(_TABLE_RATE * rate), training.MUON, rate, _WARMUP
        )
        plan = training.Plan.stepwise(epochs, steps, patience=10)
        return learner, training.Params(tables, dense), plan

    def continued(self, params: training.Params) -> "SASRec":
        if not params.dense:
            return self
        dim, length = params.tables[self._ids].shape[1], self.window(params)
        return dataclasses.replace(self, dim=self.dim or dim, length=self.length or length)

    def reads(self, params: training.Params, timeline: Timeline) -> np.ndarray:
        return (timeline.liked | (self.events == "all")) & bool(params.dense)

    def window(self, params: training.Params) -> int:
        return int(params.dense["main"]["positions"].shape[-1])

    def encode(self, params: training.Params, items: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        table = params.tables["item"]
        if not len(sizes):
            return table[:0]
        weights = params.dense["main"]
        return encoding.last_states(self._encoder, weights, table.__getitem__, items, sizes)

    def user_vectors(self, params: training.Params) -> Vectors:
        return Vectors(params.tables["user"], output_vectors(params.tables))

    def neighbour_vectors(self, params: training.Params) -> Vectors:
        return cosine_vectors(output_vectors(params.tables))

    @property
    def _ids(self) -> str:
        """The name of the table of id vectors."""
        return "item"

    @property
    def _encoder(self) -> nn.Transformer:
        return nn.Transformer(self.blocks, self.heads)

    def _sequences(self, data: TrainingSet) -> Timeline:
        """The histories to learn from, perhaps in several copies."""
        return data.sequences

    def _streamed(self, timeline: Timeline) -> np.ndarray:
        return timeline.liked | (self.events != "likes")

    def _wanted(self, timeline: Timeline) -> np.ndarray | None:
        """Which of the streamed events are targets, if not all."""
        return None

    def _embedding(
        self, data: TrainingSet, streamed: Timeline, dim: int
    ) -> tuple[Embedding, dict[str, tuple[int, int]]]:
        """The items' vectors, and the shapes of their tables."""
        names = ["item"] if self.tied else ["item", "output"]
        return Lookup(bool(self.tied)), dict.fromkeys(names, (data.events.num_items, dim))

    def _tasks(self, main: Task, data: TrainingSet) -> dict[str, Task]:
        return {"main": main}

    def _negatives(self, num_items: int) -> int | None:
        if (self.loss, self.sampler, self.negatives) == (None, None, None) and num_items <= 256:
            return None
        default = int(np.clip(2 ** round(math.log2(num_items / 12)), 256, 1024))
        return None if self.loss == "softmax" else self.negatives or default

    def _dropout(self, events_per_item: float, wanted_share: float) -> tuple[float, float]:
        if self.dropout is not None:
            on_input, on_branch = settings.several("dropout", self.dropout, 2)
            return float(on_input), float(on_branch)
        sparseness = float(np.clip(math.log(300 / events_per_item) / math.log(300 / 12), 0, 1))
        # Events that are read but never predicted are noise enough.
        return (0.2 + 0.4 * sparseness) * wanted_share, 0.05 + 0.45 * sparseness

    def _encoders(self, objective: NextItem, words: Any) -> dict[str, Any]:
        shape = (objective.length, objective.dim)
        return {
            name: _initial(self._encoder, shape, words + np.uint32(number))
            for number, name in enumerate(objective.tasks)
        }

    def _start(self, data: TrainingSet, objective: NextItem, seed: int) -> training.Params:
        rng = np.random.default_rng(seed)
        num_items, dim = data.events.num_items, objective.dim
        items = rng.standard_normal((num_items, dim), np.float32)
        if self.init == "spectral":
            timeline = data.sequences.take(self._streamed(data.sequences))
            warm = spectral_vectors(
                _neighbourhoods(timeline, num_items), dim, rng, iterations=8, smoothing=5.0
            )[1]
            warm *= dim**0.5 / (np.sqrt(np.vecdot(warm, warm))[:, None] + 1e-20)
            # A little noise lets the factors that the start leaves at zero be trained.
            items *= 0.05
            items += warm
        items *= 0.4 / dim**0.5
        tables = {self._ids: items} | ({} if self.tied else {"output": np.zeros_like(items)})
        words = rng.integers(2**31, size=2, dtype=np.uint32)
        return training.Params(tables, self._encoders(objective, words))


def check_dislikes(data: TrainingSet, needed_by: str) -> None:
    """Refuses data without dislikes, and says how to get some."""
    events = data.events
    if events.rating is None or events.rule is None:
        raise UnsuitedDataError(
            f"{needed_by} learns from dislikes, and {events.name} has no ratings. Read it with "
            "rating=<column> (stars, thumbs or a share watched), or use SASRec with its defaults."
        )
    if data.sequences.liked.all():
        raise UnsuitedDataError(
            f"{needed_by} learns from dislikes, and {events.name} has none: no rating is below "
            f"{events.rule.like:g}. Read it with a higher like=, or use SASRec with its defaults."
        )


@functools.partial(jax.jit, static_argnames=("encoder", "shape"))
def _initial(encoder: nn.Transformer, shape: tuple[int, int], words: jax.Array) -> Any:
    key = jax.random.wrap_key_data(words, impl=GENERATOR)
    return encoder.init(key, np.zeros((1, *shape), "f"), np.zeros((1, shape[0]), "i"))["params"]


def _neighbourhoods(timeline: Timeline, num_items: int) -> sp.csr_array:
    """A row for each short run of a user's events, with its items. The runs overlap by half."""
    places, groups, size = timeline.places(), [], 0
    for shift in (0, _RUN // 2):
        groups.append(size - 1 + np.cumsum((places == 0) | (places % _RUN == shift)))
        size = groups[-1][-1] + 1
    pairs = (np.concatenate(groups).astype(np.int32), np.tile(timeline.item, 2))
    return sp.coo_array((np.ones(len(pairs[0]), bool), pairs), (size, num_items)).tocsr()
