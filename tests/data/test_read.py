import gzip
import json
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import recjax as rj
from recjax.data import sources
from recjax.data.feedback import Feedback
from recjax.data.ids import Vocabulary
from tests.events import events, rows

CLEAN = "user,item,rating,time\n1,café,4.5,100\n2,007,1,300\n2,#7,3,200\n"
ROWS = [(1, "café", 4.5, 100), (2, "007", 1.0, 300), (2, "#7", 3.0, 200)]
FRAME = pd.DataFrame(ROWS, columns=["user", "item", "rating", "time"])


@pytest.fixture
def read(tmp_path):
    def read(content, name="events.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return rj.read(tmp_path / name, **options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", "::"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.replace("\n", "\n\n,,,\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("user,item", "User-ID,MOVIE id"),
        CLEAN.replace("\n1,", "\n1.0,"),
        CLEAN.replace("café", '"café"'),
        CLEAN + CLEAN.splitlines()[0],
        CLEAN + "Total: 3 rows\n",
        "Ratings export\n\n" + CLEAN,
        "Ratings export,,,\nmade on,Monday,,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
    ],
)
def test_a_file_as_people_save_it(read, content):
    assert rows(read(content)) == ROWS


def test_other_formats(read, tmp_path):
    assert rows(read(gzip.compress(CLEAN.encode()), "a[1]*.CSV.gz")) == ROWS
    assert rows(read(FRAME.to_parquet(), "a.parquet")) == ROWS
    assert rows(read(FRAME.to_json(orient="records", lines=True), "a[1].jsonl")) == ROWS
    FRAME.to_excel(tmp_path / "a.xlsx", index=False, startrow=2)
    assert rows(rj.read(tmp_path / "a.xlsx")) == ROWS
    assert rows(read("user,item\n1,чай\n".encode("cp1251"), encoding="cp1251")) == [(1, "чай")]


@pytest.mark.parametrize(
    "table",
    [
        FRAME,
        FRAME.astype({"item": "category", "user": float}),
        FRAME.set_index("user"),
        FRAME.to_dict("list"),
        pa.Table.from_pandas(FRAME),
    ],
)
def test_tables(table):
    data = rj.read(table)
    assert rows(data) == ROWS and data.users.ids.dtype == np.int64
    assert (len(data), data.num_users, data.num_items) == (3, 2, 3)


def test_polars():
    assert rows(rj.read(pytest.importorskip("polars").from_pandas(FRAME))) == ROWS


def test_a_sparse_matrix_holds_weights():
    matrix = sp.csr_matrix(([2.0, 0.0, 5.0], ([0, 0, 3], [1, 2, 1])))
    assert rows(rj.read(matrix)) == [(0, 1, 2), (3, 1, 5)]


def test_a_file_without_a_header_keeps_its_first_row(read):
    assert rows(read("ann,x\nbob,book\n", user=0, item=1)) == [("ann", "x"), ("bob", "book")]
    assert rows(read("ann,book\nbob,x\n", user=0, item=1)) == [("ann", "book"), ("bob", "x")]
    assert rows(read("1 5\n2 6\n", user=0, item=1)) == [(1, 5), (2, 6)]
    assert rows(read("who,what\n1,5\n", user=0, item=1)) == [(1, 5)]


def test_an_event_is_never_taken_for_the_header(read):
    wordy = "1,10,guest,toy\n2,11,guest,toy\n3,12,member,book\n4,13,guest,toy\n"
    assert len(read(wordy, user=0, item=1)) == 4
    assert len(read("ann,x,\nbob,y,3\nann,y,5\n", user=0, item=1)) == 3
    assert "Left out 1 rows above the header" in str(read("Export\n" + CLEAN))


def test_aligned_columns(read):
    data = read("1 10  5\n 2  11 3\n", user=0, item=1, rating=2)
    assert rows(data) == [(1, 10, 5), (2, 11, 3)] and "user=0, item=1, rating=2" in str(data)


def test_json_strings_stay_as_they_are(read):
    ids = ["0F8FAD5B-D9CB-469F-A165-70867728950E", "11:11", "2024-01-02"]
    for items in [[item] for item in ids] + [[71053, "85123A"]]:
        content = "".join(json.dumps({"user": 1, "item": item}) + "\n" for item in items)
        assert read(content, "a.jsonl").items.ids.tolist() == list(map(str, items))


def test_changing_the_frame_later_changes_nothing():
    frame = FRAME.copy()
    data = rj.read(frame)
    frame.loc[0, ["rating", "time"]] = 9
    assert rows(data) == ROWS


@pytest.mark.parametrize("table", [{"user": [1], "item": [[1, 2]]}, {"user": [1], "item": [1, 2]}])
def test_what_is_no_table_of_events_is_named(table):
    with pytest.raises(rj.RecjaxError, match="'item'"):
        rj.read(table)


def test_features_without_a_header_are_joined_by_their_first_column(read, tmp_path):
    (tmp_path / "items.csv").write_text("1,3,red\n2,1,green\n3,2,blue\n")
    data = read("7,1\n7,2\n8,3\n", user=0, item=1, item_features=tmp_path / "items.csv")
    assert data.item_features[2].to_dict() == {1: "red", 2: "green", 3: "blue"}


def test_each_pairs_weights_net_on_their_own():
    orders = [(0, 0, 5e12), (0, 1, 1), (0, 2, 0.1), (0, 2, 0.2), (0, 2, -0.3)]
    assert Feedback.of(events(orders, "weight")).likes.indices.tolist() == [0, 1]


def test_ids_keep_their_type_and_every_digit(read):
    big = [16777216, 16777217, 2**53, 2**53 + 1, 2**63 - 1]
    data = read("user,item\n" + "".join(f"7,{item}\n" for item in big) + "007,1\nNA,1\n")
    assert data.items.ids.tolist() == [1, *big] and data.users.ids.tolist() == ["007", "7", "NA"]
    assert read(f"user,item\n1,{2**64}\n1,5\n").items.ids.tolist() == [str(2**64), "5"]
    assert events([("1", "2")]).users.ids.tolist() == ["1"]
    with_gap = pa.table({"user": [1, 1], "item": [2**53 + 1, None]})
    assert rows(rj.read(with_gap)) == [(1, 2**53 + 1)]


def test_rows_without_an_id_are_counted(read):
    data = read("user,item\n17850.0,x\n,y\nNA,z\n5,\n")
    assert rows(data) == [(17850, "x")] and "Left out 3 rows" in str(data)


@given(st.lists(st.integers(-(2**63) + 1, 2**63 - 1), min_size=1, unique=True))
def test_later_ids_are_matched_in_the_vocabularys_type(ids):
    texts, places = list(map(str, ids)), list(range(len(ids)))
    assert Vocabulary(ids).rows([*texts, "x", "007", 0.5]).tolist() == [*places, -1, -1, -1]
    assert Vocabulary(texts).rows([*ids, "x"]).tolist() == [*places, -1]


@given(st.lists(st.text('ab,;"\n é', min_size=1).map("<{}>".format), min_size=1, max_size=8))
def test_text_ids_come_back_from_csv_as_they_went_in(tmp_path_factory, ids):
    path = tmp_path_factory.getbasetemp() / "ids.csv"
    pd.DataFrame({"user": 1, "item": ids}).to_csv(path, index=False)
    assert rj.read(path).to_pandas()["item"].tolist() == ids


@pytest.mark.parametrize(
    ("ratings", "options", "liked"),
    [
        ([1, 3, 4, 5], {}, [0, 0, 1, 1]),
        ([0, 0, 0, 1], {}, [0, 0, 0, 1]),
        ([1, 1], {}, [1, 1]),
        ([1, 3, 5], {"like": 5}, [0, 0, 1]),
        ([0, 0, 0, 0, 2, 7, 9], {"unrated": 0}, [1, 1, 1, 1, 0, 1, 1]),
        ([None, 1, 5], {}, [1, 0, 1]),
        ([1, 5], {"rating": False}, [1, 1]),
        (np.float32([0.1, 0.7]), {"like": 0.7}, [0, 1]),
    ],
)
def test_likes(ratings, options, liked):
    data = rj.read({"user": 0, "item": range(len(ratings)), "rating": ratings}, **options)
    assert data.liked().tolist() == liked


@pytest.mark.parametrize(
    "cells",
    [
        ("1,200", "3.5", "-2"),
        ("1.200", "3,5", "2-"),
        ("1.200,0", "3,50", "(2)"),
        ("1\N{NO-BREAK SPACE}200", "3,5", "\N{MINUS SIGN}2"),
    ],
)
def test_numbers_in_any_locale(read, cells):
    content = "user;item;weight\n" + "".join(f"1;x;{cell}\n" for cell in cells)
    assert read(content).weight.tolist() == [1200, 3.5, -2]


@pytest.mark.parametrize("item", ["\N{MINUS SIGN}", "€", "™x", "é", "Ñandú", "😀", "商品"])
def test_utf_8_is_never_taken_for_another_encoding(read, item):
    assert rows(read(f"user,item\n1,{item}\n")) == [(1, item)]


def test_the_latest_rating_of_a_pair_decides():
    data = events([(0, 0, 1, 9), (0, 0, 5, 1), (0, 1, 1, 1), (0, 1, 5, 9)], "rating", "time")
    feedback = Feedback.of(data)
    assert (feedback.likes.indices.tolist(), feedback.seen.indices.tolist()) == ([1], [0, 1])


@pytest.mark.parametrize(
    ("later", "earlier"),
    [
        ("1700000001", "1700000000"),
        ("1700000000001", "1700000000000"),
        ("1700000000000000001", "1700000000000000000"),
        ("10.5", "9.25"),
        ("2024-02-01", "2024-01-02 10:00:00"),
        ("2024-01-01T09:00:00Z", "2024-01-01T10:00:00+02:00"),
        ("01/02/2024", "13/01/2024"),
        ("2/1/24 8:05", "1/13/24 9:00"),
        ("1 Feb 2024", "2 Jan 2024"),
        ("1 May 2024", "2 Jan 2024"),
        ("1 June 2024", "2 May 2024"),
        ('"May 1, 2024"', '"January 2, 2024"'),
    ],
)
def test_times_give_the_true_order(read, later, earlier):
    _, test = rj.split.leave_last_out(read(f"user,item,time\na,y,{later}\na,x,{earlier}\n"))
    assert test.items.ids.tolist() == ["y"]


def test_times_from_several_columns_a_format_or_the_rows(read):
    content = "user,item,day,clock\na,x,01/02/2024,9:00\na,y,02/01/2024,10:00\n"
    data = read(content, time=["day", "clock"], time_format="%d/%m/%Y %H:%M")
    assert data.time.tolist() == [
        pd.Timestamp("2024-02-01 09:00"),
        pd.Timestamp("2024-01-02 10:00"),
    ]
    dated = events([(0, 0, 2024, 1), (0, 1, 2023, 12)], "year", "month", time=["year", "month"])
    assert dated.time.tolist() == [1, 0]
    assert read(content, time="row").time.tolist() == [0, 1]
    assert read(content).time is None


def test_features_are_joined_by_id():
    features = pd.DataFrame({"title": ["new", "two", "one"], "ITEM": ["9", "2", "1"]})
    data = events([(0, 1), (0, 2), (0, 3)], item_features=features)
    assert data.item_features["title"].to_dict() == {1: "one", 2: "two", 9: "new"}
    assert "cover 2 of the 3 items" in str(data)
    with pytest.raises(rj.RecjaxError, match="No id in column 'ITEM'"):
        events([(0, 5)], item_features=features)
    with pytest.raises(rj.RecjaxError, match="differing rows for the id 2"):
        events([(0, 2)], item_features=features.assign(ITEM=2))


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("", {}, "no rows"),
        ("user,item\n", {}, "no rows"),
        ("user,customer,item\n1,2,3\n", {}, "holds the user.*'user', 'customer'"),
        ("who,what\n1,2\n", {}, "holds the user.*'who', 'what'"),
        ("1,2\n3,4\n", {}, "holds the user.*0, 1"),
        (CLEAN, {"item": "iten"}, "Did you mean 'item'"),
        (CLEAN, {"item": 9}, "0 to 3"),
        (CLEAN, {"item": "user", "user": 0}, "same column"),
        (CLEAN, {"like": "high"}, "like must be a number"),
        (CLEAN.replace("3,200", "good,200"), {}, "row 4, column 'rating': 'good' is not a number"),
        (CLEAN.replace("3,200", "inf,200"), {}, "row 4, column 'rating'"),
        (CLEAN.replace("300", ""), {}, "row 3, column 'time': the cell is empty"),
        ("user,item,rating\n1,1,0\n1,2,0\n1,3,0\n1,4,5\n1,5,9\n", {}, "like=.*unrated=0"),
        ('user,item,weight\n1,1,"1,234"\n', {}, "thousands"),
        ("user,item,date\n1,1,01/02/2024\n1,2,02/01/2024\n", {}, "day and month.*time_format"),
        ("user,item,date\n1,1,2024-01-01\n1,2,soon\n", {}, "row 3, column 'date': 'soon'"),
        ("user,item\n1,2\n", {"like": 4}, "need ratings"),
        ("user,item,rating\n1,Up,5\n1,Fly, The,4\n", {}, "row 3"),
        ("user,item,date\n1,a,24/01/15\n1,b,24/02/10\n1,c,24/01/20\n", {}, "time_format"),
        ("user,item,date\n1,a,31122023\n1,b,01012024\n", {}, "ends in its year"),
        ("user,item,date\n1,a,12.2023\n1,b,01.2024\n", {}, "ends in its year"),
        ('user,item,note\n1,2,"Big\n1,3,a\n2,3,b\n2,4,7"\n3,4,c\n', {}, "row 2: a quote"),
        ("user,item,date\n1,a,24-01-15\n1,b,24-02-03\n", {}, "time_format"),
        ('user\titem\n1\t"Heroes\n2\tx\n3\tSingle 12"\n', {}, "row 2: a quote"),
        ('{"user": 1, "item": [1, 2]}', {"name": "a.jsonl"}, "'item'.*lists"),
        (b"PK", {"name": "a.csv.zip"}, "Unpack"),
        (b"PAR1", {"name": "a.parquet"}, "Cannot read.*a.parquet"),
        (b"user", {"name": "a.csv.gz"}, "Cannot read"),
        (b"user", {"name": "a.xlsx"}, "Cannot read"),
    ],
)
def test_bad_input_is_named(read, content, options, cause):
    with pytest.raises(rj.RecjaxError, match=cause):
        read(content, **options)


def test_a_share_watched_may_have_percent_signs():
    assert events([(1, 1, "15.5%"), (1, 2, "3 %")], "rating").rating.tolist() == [15.5, 3]
    with pytest.raises(rj.RecjaxError, match="'50%' is not a number"):
        events([(1, 1, "0.4"), (1, 2, "50%")], "rating")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2024-01-13 10:00:00 UTC"], "2024-01-13 10:00"),
        (["2024-01-01 10:00 CET", "2024-07-01 10:00 CEST"], "2024-07-01 08:00"),
        (["1/13/2024 10:00 PM EST"], "2024-01-14 03:00"),
        (["2024-07-01 10:00:00 Asia/Tokyo"], "2024-07-01 01:00"),
        (["Sat Jan 13 2024 10:00:00 GMT+0100 (Central European Time)"], "2024-01-13 09:00"),
        (["Sat Jan 13 10:00:00 PST 2024"], "2024-01-13 18:00"),
        (["13/Feb/2024:10:00:00 +0100"], "2024-02-13 09:00"),
        (["1st Feb 2024", "22nd March 2024"], "2024-03-22"),
        (["January 5, 2024 at 3:04 PM"], "2024-01-05 15:04"),
        (["13/1/2024 10:00", "2/1/2024"], "2024-01-02"),
        (["1/13/2024 12:05 pm", "1/13/2024 1:30 pm"], "2024-01-13 13:30"),
        (["1/13/2024 9:05 a.m.", "1/13/2024 12:30 a.m."], "2024-01-13 00:30"),
        (["2024-01-13 10:00 (PST)"], "2024-01-13 18:00"),
        (["2024-01-13 10:00 GMT+2"], "2024-01-13 08:00"),
        (["2024-01-13 10:00 UTC+5:30"], "2024-01-13 04:30"),
        (["2024-10-27 02:30:00 Europe/Berlin"], "2024-10-27 00:30"),
        (["2024-01-15", "25/01/2024", "01/02/2024"], "2024-02-01"),
        (["2024年1月13日"], "2024-01-13"),
        (["2024-01-13 10:00:00,5"], "2024-01-13 10:00:00.5"),
    ],
)
def test_date_spellings(cells, expected):
    assert rj.read({"user": 1, "item": 1, "time": cells}).time[-1] == pd.Timestamp(expected)


def test_day_and_month_never_swap_within_a_column():
    with pytest.raises(rj.RecjaxError, match="row 2"):
        rj.read({"user": 1, "item": 1, "time": ["13/01/2024", "01/14/2024 10:00"]})


def test_a_date_and_a_time_of_day_are_found_together(read):
    data = read("Time,User,Item,Date\n12:10 AM,a,x,2024-01-02\n3:04 PM,a,y,2024-01-01\n")
    assert data.time.tolist() == [
        pd.Timestamp("2024-01-02 00:10"),
        pd.Timestamp("2024-01-01 15:04"),
    ]


def test_an_accent_after_many_plain_lines(read):
    content = "user,item\n" + "1,x\n" * 300_000 + "2,café\n"
    for encoding in ("utf-8", "cp1252", "utf-16"):
        assert read(content.encode(encoding)).items.ids.tolist() == ["café", "x"]


def test_event_types_become_weights_and_dislikes(read):
    content = "user,item,Event Type,qty\na,x,View,1\na,y,Add to cart,2\na,z,skip,1\nb,w,search,1\n"
    with pytest.raises(rj.RecjaxError, match=r"no meaning: \['search'\]"):
        read(content)
    data = read(content, event_weights={"Search": "ignore", "view": 0.5})
    assert data.weight.tolist() == [0.5, 6, 1] and data.liked().tolist() == [True, True, False]
    assert data.num_users == 1 and "Left out 1 rows of the types" in str(data)
    later = read(content, event_weights={"search": 1}, like=rj.data.interactions.LikeRule(4))
    assert later.liked().tolist() == [True, True, False, True]
    assert len(read(content, event=False).likes()) == 4
    assert len(read("user,item,event\na,x,Jazz night\n")) == 1
    with pytest.raises(rj.RecjaxError, match="must be a number"):
        read(content, event_weights={"search": "bad"})


def test_a_refund_is_a_return_whatever_the_sign_of_its_quantity(read):
    data = read("user,item,action,qty\na,x,buy,2\na,x,refund,-1\na,x,refund,1\n")
    assert data.weight.tolist() == [10, -5, -5] and not Feedback.of(data).likes.nnz


@pytest.mark.parametrize(
    ("cells", "clock"),
    [
        (["05/01/2024", "01/02/2024 10:00"], None),
        (["05/01/2024 9:00 CET", "01/02/2024 11:00 CET"], None),
        (["05/01/2024", "01/02/2024"], "10:00"),
    ],
)
def test_a_suggested_format_works(cells, clock):
    log = {"user": 1, "item": 1, "date": cells} | ({"time": clock} if clock else {})
    with pytest.raises(rj.RecjaxError, match="cannot be told apart") as error:
        rj.read(log)
    [day_first] = re.findall("'(%d.*?)'", str(error.value))
    assert rj.read(log, time_format=day_first).time[-1] == pd.Timestamp("2024-02-01 10:00")


def test_typed_dates_are_taken_in_utc():
    berlin = pd.to_datetime(["2024-01-02 01:00"]).tz_localize("Europe/Berlin")
    for column in (berlin, pa.array(berlin), pa.array([berlin[0].date()])):
        table = pa.table({"user": [1], "item": [1], "time": column})
        for source in (table, table.to_pandas()):
            assert rj.read(source).time[0] == pd.Timestamp("2024-01-02")


def test_a_folder_adds_no_column(tmp_path):
    (path := tmp_path / "user=7" / "events.csv").parent.mkdir()
    path.write_text("1,x\n2,y\n")
    assert rj.data.sources.load(path).frame.shape == (2, 2)


def test_a_spike_of_zeros_beside_high_stars_is_unrated_unless_the_column_is_named():
    log = {"user": 1, "item": range(500), "rating": [0] * 300 + [5, 7, 8, 10] * 50}
    assert rj.read(log).rule == rj.data.interactions.LikeRule(7.5, 0)
    with pytest.raises(rj.RecjaxError, match="unrated=0"):
        rj.read(log, rating="rating")
    with pytest.raises(rj.RecjaxError, match="unrated=0"):
        rj.read(log | {"rating": [0] * 300 + [1, 1, 2, 5] * 50})


def test_leaving_out_rows_joins_no_column_into_one_piece():
    """Arrow's text ends at 2 GiB a piece. The pieces here share their memory."""
    piece = pa.array(["x" * 2**20] * 16)
    cells = pd.arrays.ArrowExtensionArray(pa.chunked_array([piece] * 130))
    kept = sources.kept_rows(pd.DataFrame({"a": cells}), np.arange(len(cells)) % 1000 == 1)
    assert kept.index.tolist() == [1, 1001, 2001] and kept["a"].str.len().sum() == 3 * 2**20


def test_half_precision_columns_are_read():
    frame = pd.DataFrame({"user": [1, 2], "item": [3, 4], "rating": [1.5, 4], "time": [8, 9]})
    assert rj.read(frame.astype(np.float16)).to_pandas().to_numpy().tolist() == [
        [1, 3, 1.5, 8],
        [2, 4, 4, 9],
    ]


def test_a_row_that_is_left_out_changes_no_type():
    place = pd.Series(["home", None, "work"], dtype=object)
    data = rj.read(pd.DataFrame({"user": [1, 1, None], "item": 2, "place": place}), context="place")
    assert data.context["place"].tolist() == ["home", None]
