"""Feature tables as people have them: their types, and what they encode to."""

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import recjax as rj
from recjax.data.features.encoder import Encoder
from recjax.data.features.fields import Field
from recjax.data.features.tables import read_later
from recjax.data.training_set import TrainingSet
from tests.events import events

RNG = np.random.default_rng(0)
N = 40
GENRES = [
    list(RNG.choice(["Action", "Comedy", "Sci-Fi", "War"], 1 + n % 3, False)) for n in range(N)
]
PRICES = RNG.uniform(5, 2000, N).round(2)
VECTORS = RNG.normal(size=(N, 5)).round(4)
DAYS = pd.Timestamp("2001-01-01") + pd.to_timedelta(RNG.integers(5000, size=N), "D")


def read(table, trained=N, **options):
    if isinstance(table, dict):
        table = pd.DataFrame({"item": range(N), **table})
    return events([(0, item) for item in range(trained)], item_features=table, **options)


def content(*arguments, **options):
    return TrainingSet(read(*arguments, **options)).content("item")


def types(data):
    return [field.type for field in data.fields["item"] if field.type != "id"]


@pytest.mark.parametrize(
    ("name", "column", "expected"),
    [
        ("colour", ["red", "Dark Blue"] * 20, ["category"]),
        ("flag", [True, False] * 20, ["category"]),
        ("job", [n % 5 for n in range(N)], ["category"]),
        ("brand_id", [100 + 7 * (n % 9) for n in range(N)], ["category"]),
        ("area", ["02134", "90210"] * 20, ["category"]),
        ("age", [18 + n for n in range(N)], ["number"]),
        ("price", ["unknown"] * 6 + [f"${price}" for price in PRICES[6:]], ["number"]),
        ("released", DAYS.strftime("%d-%b-%Y"), ["date"]),
        ("tags", [[n, n + 1, 50] for n in range(N)], ["list"]),
        ("title", [f"Thing {n}, The" for n in range(N)], ["text"]),
        ("title", [f"Film {n} ({1950 + n})" for n in range(N)], ["text", "year"]),
        ("title", [f"東京の物語{chr(0x4E00 + n)}" for n in range(N)], ["text"]),
        ("category_ids", [f"{n % 7},{10 + n % 5}" for n in range(N)], ["list"]),
        ("sizes", [[7.5, 8.0, 9.0][: 2 + n % 2] for n in range(N)], ["list"]),
        ("sizes", ["6.5|7|7.5|8|9", "7|7.5|8|9"] * 20, ["list"]),
        ("length", [f"{80 + n} min" for n in range(N)], ["number"]),
        ("length", pd.to_timedelta(range(N), "s"), ["number"]),
        ("version", [f"1.{n % 3}.10" for n in range(N)], ["category"]),
        ("gaps", [[None, 0.5], *VECTORS[1:, :2].tolist()], ["vector"]),
        ("image", [f"https://example.com/{n}.jpg" for n in range(N)], ["ignore"]),
        ("nothing", [None] * N, ["ignore"]),
    ],
)
def test_types_are_inferred_and_shown(name, column, expected):
    data = read({name: column})
    assert types(data) == expected
    assert f"Item features: {name} ({expected[0]}" in str(data)


SPELLINGS = {
    "list": [
        ["|".join(cell) for cell in GENRES],
        GENRES,
        [set(cell) for cell in GENRES],
        [", ".join(cell).upper() for cell in GENRES],
        ["; ".join(cell[::-1]) for cell in GENRES],
        [str([str(genre) for genre in cell]) for cell in GENRES],
        [str(np.array(cell)) for cell in GENRES],
    ],
    "number": [
        PRICES,
        [f"{price:,.2f}" for price in PRICES],
        [f"{price:.2f} €".replace(".", ",") for price in PRICES],
    ],
    "date": [DAYS, *(DAYS.strftime(f) for f in ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%B %d, %Y"))],
    "vector": [
        list(VECTORS),
        VECTORS.tolist(),
        [str(row) for row in VECTORS.tolist()],
        [str(row) for row in VECTORS],
        [" ".join(map(str, row)) for row in VECTORS],
    ],
}


@pytest.mark.parametrize("kind", SPELLINGS)
def test_every_spelling_gives_the_same_matrix(kind, tmp_path):
    expected = content({"x": SPELLINGS[kind][0]}).matrix.toarray()
    assert np.abs(expected).sum(axis=1).min() > 0
    for column in SPELLINGS[kind]:
        frame = pd.DataFrame({"item": range(N), "x": column})
        frame[::-1].to_csv(tmp_path / "items.csv", sep=";")
        tables = [frame, tmp_path / "items.csv"]
        if not isinstance(column[0], set):
            tables += [pa.Table.from_pandas(frame), pl.from_arrow(pa.Table.from_pandas(frame))]
        for table in tables:
            assert [t for t in types(read(table)) if t != "ignore"] == [kind]
            np.testing.assert_allclose(content(table).matrix.toarray(), expected, atol=1e-5)


def test_numbered_columns_are_one_vector_whose_distances_are_kept():
    table = {f"e{n}": VECTORS[:, n] for n in range(5)}
    assert "e0 to e4 (vector)" in str(read(table))
    found = content(table).matrix.toarray()
    centred = VECTORS - VECTORS.mean(axis=0)
    expected = centred @ centred.T / np.vecdot(centred, centred).mean()
    np.testing.assert_allclose(found @ found.T, expected, atol=1e-4)


def test_measurements_on_their_own_scales_stay_apart_and_an_index_may_hold_the_ids():
    assert types(read({f"f{n}": VECTORS[:, n] * 10**n for n in range(5)})) == ["number"] * 5
    assert types(read(pd.DataFrame(VECTORS, index=np.arange(N)[::-1]))) == ["vector"]


@pytest.mark.parametrize(
    ("trained", "later"),
    [
        (GENRES, ", ".join(GENRES[0])),
        ([True, False] * 20, 1),
        (["1.299,00", *(f"{n},50" for n in range(1, N))], "1.299"),
        (["1,250", *(f"{n},5" for n in range(1, N))], "1,250"),
        (["13/02/1965", *DAYS[1:].strftime("%d/%m/%Y")], "13/02/65"),
    ],
)
def test_a_later_row_is_read_as_in_training(trained, later):
    found = content({"x": trained})
    again = found.encoder.encode(pd.DataFrame({"x": [later]}))
    assert again.nnz and (again != found.matrix[[0]]).nnz == 0


def test_a_later_table_finds_its_ids_by_the_name_they_had(tmp_path):
    data = read(pd.DataFrame({"artnr": range(N), "x": PRICES}))
    table = pd.DataFrame({"title": ["a", "b"], "id": [1, 2], "artnr": [900, 901], "x": 1})
    table.to_csv(tmp_path / "new.csv")
    options = ("item", data.fields["item"], data.items)
    assert read_later(tmp_path / "new.csv", *options).index.tolist() == [900, 901]
    with pytest.raises(rj.RecjaxError, match=r"no column of ids\. Name it 'artnr'"):
        read_later(table[["title", "x"]], *options)
    with pytest.warns(UserWarning, match="'ask', hold no number"):
        read_later({"artnr": 5, "x": "ask"}, *options)


def test_a_row_for_each_value_is_a_list():
    long = pd.DataFrame({"item": range(N), "x": GENRES}).explode("x")
    assert (content(long).matrix != content({"x": GENRES}).matrix).nnz == 0
    with pytest.raises(rj.RecjaxError, match=r"differing rows for the id \d+, in column 'x'"):
        read(long.assign(shop="a"))
    assert types(read(long.assign(shop="a"), feature_types={"x": "list"})) == ["list", "category"]


def test_a_category_is_one_hot_and_a_missing_or_new_value_is_empty():
    found = content({"x": ["a", "B", " b", None, "N/A"] * 8})
    assert found.matrix[:5].toarray().tolist() == [[1, 0], [0, 1], [0, 1], [0, 0], [0, 0]]
    later = found.encoder.encode(pd.DataFrame({"X": ["new", "A"]}))
    assert later.toarray().tolist() == [[0, 0], [1, 0]]


def test_the_encoder_sees_no_row_of_an_id_without_events():
    table = {"price": PRICES, "title": [f"word{n} and" for n in range(N)], "x": list(VECTORS)}
    changed = {name: [*column[:30], *[column[0]] * 10] for name, column in table.items()}
    assert (content(table, 30).matrix != content(changed, 30).matrix).nnz == 0


@hypothesis.given(st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=20), st.floats())
def test_any_number_encodes_to_about_unit_length(values, later):
    table = pd.DataFrame({"item": range(len(values)), "x": values})
    found = content(table, len(values), feature_types={"x": "number"})
    length = np.linalg.norm(found.encoder.encode(pd.DataFrame({"x": [later]})).toarray())
    assert 0.99 < length < 1.12 if np.isfinite(later) else length == 0


def test_types_can_be_overridden():
    table = {"Size": PRICES, "name": ["a b", "c"] * 20}
    chosen = {"size": "category", "item.name": "ignore"}
    assert types(read(table, feature_types=chosen)) == ["category", "ignore"]
    assert types(read({"C#": PRICES, "C++": PRICES}, feature_types={"C#": "ignore"})) == [
        "ignore",
        "number",
    ]
    assert content(table, feature_types={"name": "list"}).encoder.coders[1].size == 3


@pytest.mark.parametrize(
    ("column", "chosen", "cause"),
    [
        (PRICES, {"y": "number"}, "no feature column 'y'"),
        (PRICES, {"x": "numbr"}, "Did you mean 'number'"),
        (PRICES, ["x"], "takes a dict"),
        (["a", "b"] * 20, {"x": "number"}, "40 cells of 'x', such as 'a', hold no number"),
        ([*VECTORS[:-1], VECTORS[0, :3]], None, "3 numbers for the id 39, and its vectors have 5"),
        (["a b"] * N, {"x": "vector"}, "not all numbers"),
    ],
)
def test_mistakes_are_named(column, chosen, cause):
    with pytest.raises(rj.RecjaxError, match=cause):
        read({"x": column}, feature_types=chosen)


def test_long_vectors_keep_the_products_of_their_leading_axes():
    rng = np.random.default_rng(0)
    signal = rng.standard_normal((250, 20)) @ rng.standard_normal((20, 30_000))
    frame = pd.DataFrame({"v": list(signal + 0.01 * rng.standard_normal(signal.shape))})
    encoded = Encoder.fit((Field("v", "vector", ("v",)),), frame).encode(frame).toarray()
    signal -= signal.mean(axis=0)
    expected = signal @ signal.T / np.square(signal).sum(axis=1).mean()
    np.testing.assert_allclose(encoded @ encoded.T, expected, atol=1e-3)
