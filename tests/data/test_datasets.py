import functools
import gzip
import hashlib
import http.server
import json
import threading
import zipfile

import numpy as np
import pytest

import recjax as rj
from recjax.data.datasets import gowalla, movielens
from tests.events import rows

_CSV = {
    "ratings.csv": b"userId,movieId,rating,timestamp\n1,7,5.0,10\n2,7,2.0,20\n",
    "movies.csv": 'movieId,title,genres\n7,"Été, L\' (1990)",Action|Drama\n'.encode(),
}
LAYOUTS = {
    "ml-100k": {
        "u.data": b"1\t7\t5\t10\n2\t7\t2\t20\n",
        "u.item": "7|Été, L' (1990)|01-Jan-1990||url|0|1|0|0|0|0|0|0|1".encode("latin-1")
        + b"|0" * 10,
        "u.user": b"1|30|F|writer|01234\n2|40|M|none|99999\n",
    },
    "ml-1m": {
        "ratings.dat": b"1::7::5::10\n2::7::2::20\n",
        "movies.dat": "7::Été, L' (1990)::Action|Drama\n".encode("latin-1"),
        "users.dat": b"1::F::25::3::01234\n2::M::35::4::99999\n",
    },
    "ml-latest-small": _CSV,
    "ml-20m": _CSV,
}


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A folder, and the loopback address that serves it."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder = tmp_path / "served"
    folder.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
        yield folder, f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()


def publish(server, monkeypatch, name):
    folder, address = server
    with zipfile.ZipFile(folder / "set.zip", "w") as archive:
        for file, content in LAYOUTS[name].items():
            archive.writestr(f"{name}/{file}", content)
    checksum = hashlib.sha256((folder / "set.zip").read_bytes()).hexdigest()
    monkeypatch.setattr(movielens, "published", lambda _: (f"{address}/set.zip", checksum))
    return folder / "set.zip"


@pytest.mark.parametrize("name", LAYOUTS)
def test_movielens_downloads_once(server, monkeypatch, tmp_path, name):
    archive = publish(server, monkeypatch, name)
    monkeypatch.delenv("RECJAX_DATA", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    data = rj.datasets.load(name)
    assert rows(data) == [(1, 7, 5, 10), (2, 7, 2, 20)]
    features = data.item_features.loc[7]
    assert (features["title"], features["genres"]) == ("Été, L' (1990)", "Action|Drama")
    archive.unlink()
    assert rows(rj.datasets.load(name, tmp_path / "recjax")) == rows(data)


def test_a_bad_download_leaves_nothing(server, monkeypatch, tmp_path):
    archive = publish(server, monkeypatch, "ml-1m")
    archive.write_bytes(archive.read_bytes()[:-1])
    with pytest.raises(rj.RecjaxError, match="checksum"):
        rj.datasets.load("ml-1m", tmp_path / "root")
    archive.unlink()
    with pytest.raises(rj.RecjaxError, match=r"Cannot download.*404"):
        rj.datasets.load("ml-1m", tmp_path / "root")
    assert not (tmp_path / "root").exists()


def test_tfds_lists_a_checksum_for_every_set():
    checksums = {name: movielens.published(name)[1] for name in movielens.FILES}
    assert len({bytes.fromhex(checksum) for checksum in checksums.values()}) == 4
    assert checksums["ml-1m"].startswith("a6898adb50b9ca05")


def test_gowalla_keeps_its_published_split(server, monkeypatch, tmp_path):
    files = {"train.txt": b"0 1 2\n1 2\n", "test.txt": b"0 3\n1\n"}
    for file, content in files.items():
        (server[0] / file).write_bytes(content)
    monkeypatch.setattr(gowalla, "URL", server[1])
    checksums = {file: hashlib.sha256(content).hexdigest() for file, content in files.items()}
    monkeypatch.setattr(gowalla, "CHECKSUMS", checksums)
    train, test = rj.datasets.load_split("gowalla", tmp_path)
    assert (rows(train), rows(test)) == ([(0, 1), (0, 2), (1, 2)], [(0, 3)])
    assert len(rj.datasets.load("gowalla", tmp_path)) == 4


def test_an_unknown_name_gets_the_nearest():
    with pytest.raises(rj.RecjaxError, match="Did you mean 'ml-1m'"):
        rj.datasets.load("ml1m")


def test_the_shop_is_seeded_and_labelled():
    first, again, other = (rj.datasets.synthetic(20, 30, 200, seed=seed) for seed in (1, 1, 2))
    assert rows(first) == rows(again) != rows(other) and len(first) == 200
    assert all("synthetic" in str(part) for part in rj.split.random(first))
    assert len(rj.datasets.synthetic(5, 1, 2)) == 2


def test_the_shop_has_the_structure_that_it_claims():
    data = rj.datasets.synthetic()
    frame = data.to_pandas().join(data.item_features, "item").join(data.user_features, "user")
    counts = frame["item"].value_counts()
    assert counts.head(len(counts) // 5).sum() > 0.5 * len(frame)
    by_user = frame.groupby("user")
    assert by_user["time"].is_monotonic_increasing.all()
    assert 0.25 < (by_user["item"].diff() == 1).mean() < 0.35
    share = frame.groupby(["user", "category"]).transform("size") / by_user.transform("size")
    assert frame["rating"][share > 0.3].mean() > frame["rating"][share < 0.1].mean() + 1
    leaning = (
        frame.groupby("category")["age"].value_counts(normalize=True).groupby("category").max()
    )
    assert np.median(leaning) > 0.35


def test_amazon_as_published_or_as_sequences(tmp_path):
    folder = tmp_path / "amazon-toys"
    folder.mkdir()
    with pytest.raises(rj.RecjaxError, match=r"Put https.*reviews_Toys_and_Games_5\.json\.gz"):
        rj.datasets.load("amazon-toys", tmp_path)
    (folder / "Toys_and_Games.txt").write_text("1 9 3\n2 3\n")
    (folder / "Toys_and_Games_item2attributes.json").write_text('{"9": [4, 5], "3": []}')
    data = rj.datasets.load("amazon-toys", tmp_path)
    assert rows(data) == [(1, 9, 0), (1, 3, 1), (2, 3, 2)]
    assert data.item_features["attributes"].to_dict() == {3: "", 9: "4|5"}
    reviews = [
        {"reviewerID": "A1", "asin": "0439893577", "overall": 5.0, "unixReviewTime": 20},
        {
            "reviewerID": "A2",
            "asin": "B00",
            "overall": 3.0,
            "unixReviewTime": 10,
            "helpful": [0, 1],
        },
    ]
    text = "\n".join(json.dumps({**r, "reviewTime": "01 2, 2014"}) for r in reviews)
    (folder / "reviews_Toys_and_Games_5.json.gz").write_bytes(gzip.compress(text.encode()))
    data = rj.datasets.load("amazon-toys", tmp_path)
    assert rows(data) == [("A1", "0439893577", 5, 20), ("A2", "B00", 3, 10)]


def test_on_kion_under_15_percent_watched_is_a_dislike(tmp_path):
    with pytest.raises(rj.RecjaxError, match=r"data_original\.zip"):
        rj.datasets.load("kion", tmp_path)
    folder = tmp_path / "kion/data_original"
    folder.mkdir(parents=True)
    (folder / "interactions.csv").write_text(
        "user_id,item_id,last_watch_dt,total_dur,watched_pct\n"
        "1,7,2021-05-11,900,15.0\n1,8,2021-05-02,60,14.0\n2,7,2021-06-01,5,\n"
    )
    (folder / "items.csv").write_text('item_id,title\n7,"Мы, вдвоём"\n8,Лето\n', encoding="utf-8")
    data = rj.datasets.load("kion", tmp_path)
    assert data.liked().tolist() == [True, False, True] and data.weight is None
    assert data.time.argsort().tolist() == [1, 0, 2]
    assert data.item_features.loc[7, "title"] == "Мы, вдвоём"


def test_bookcrossing_keeps_the_books_without_features(tmp_path):
    folder = tmp_path / "bookcrossing"
    folder.mkdir()
    files = {
        "BX-Book-Ratings.csv": '"User-ID";"ISBN";"Book-Rating"\n"1";"007";"0"\n"2";"00X";"9"\n',
        "BX-Users.csv": '"User-ID";"Location";"Age"\n"1";"köln, germany";NULL\n',
        "BX-Books.csv": '"ISBN";"Book-Title";"Book-Author";"Year-Of-Publication";"Publisher";"U"\n'
        '"007";"A \\"B\\"; C";"D";"0";"E &amp; F";"x"\n',
    }
    for name, text in files.items():
        (folder / name).write_text(text, "latin-1")
    data = rj.datasets.load("bookcrossing", tmp_path)
    assert data.items.ids.tolist() == ["007", "00X"] and data.liked().all()
    book = data.item_features.loc["007"]
    assert (book["Book-Title"], book["Publisher"]) == ('A "B"; C', "E & F")
    assert data.user_features["Location"].to_dict() == {1: "köln, germany"}
