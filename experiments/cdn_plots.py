"""What a fitted CDN's item tower has learnt."""

import matplotlib.figure
import numpy as np

import recjax as rj
from recjax.models.interface import cosine_vectors

_GENRES = 6


def gate(model: rj.Recommender) -> matplotlib.figure.Figure:
    """The gate's weight on each kind of expert against an item's frequency."""
    counts, first = np.unique(model.popularity, return_index=True)
    weights = model.id_weights("item").to_numpy()[first][counts > 0]
    figure = matplotlib.figure.Figure((5.5, 3.6), layout="constrained")
    panel = figure.subplots()
    panel.plot(counts[counts > 0], weights, label="memorisation (id)")
    panel.plot(counts[counts > 0], 1 - weights, label="generalisation (features)")
    panel.set(xscale="log", ylim=(0, 1), xlabel="training events of the item", ylabel="gate weight")
    panel.legend()
    return figure


def tail_items(
    model: rj.Recommender, train: rj.Interactions, head: float
) -> matplotlib.figure.Figure:
    """The directions of tail items that have one genre, on their first two principal axes."""
    assert train.item_features is not None
    column = "genres" if "genres" in train.item_features else "category"
    genres = train.item_features[column].reindex(train.items.ids).astype(str)
    tail = ~rj.long_tail.head(model.popularity[: train.num_items], head)
    single = genres[tail & ~genres.str.contains("|", regex=False)]
    single = single[single.isin(single.value_counts().index[:_GENRES])]
    vectors = cosine_vectors(model.vectors().items).items[model.items.rows(single.index)]
    vectors -= vectors.mean(axis=0)
    points = vectors @ np.linalg.svd(vectors, full_matrices=False)[2][:2].T
    figure = matplotlib.figure.Figure((6.5, 4.5), layout="constrained")
    panel = figure.subplots()
    for genre in single.value_counts().index:
        x, y = points[(single == genre).to_numpy()].T
        panel.scatter(x, y, 12, label=genre, linewidths=0)
    panel.set(xlabel="first principal axis", ylabel="second principal axis")
    figure.legend(loc="outside right upper")
    return figure
