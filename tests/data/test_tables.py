import bz2
import gzip
import unicodedata
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from hpcnn.config import SpellingConfig
from hpcnn.data.encoding import Encoding
from hpcnn.data.formats import open_source, table_in_memory
from hpcnn.data.table.columns import Number, TableFeatures
from hpcnn.data.table.dates import Dates
from hpcnn.data.target import Values
from hpcnn.errors import UserError
from tests.support import corpus_from, customers, everything

FRAME = customers(700)


def text(frame=FRAME, **settings):
    return frame.to_csv(index=False, **settings)


def with_blank_rows(content, *blanks):
    lines = content.splitlines()
    return "\n".join([*lines[:5], *blanks, *lines[5:], *blanks])


def encoded(name, target="loyal", **options):
    return everything(corpus_from(name, target=target, **options).train)


def german(value):
    return f"{value:,.2f} €".translate(str.maketrans(",.", ".,"))


SPELLINGS = {
    "tabs": text(sep="\t"),
    "pipes": text(sep="|"),
    "decimal commas": text(sep=";", decimal=","),
    "quoted decimal commas": text(decimal=","),
    "thousands": text(FRAME.assign(income=FRAME.income.map("${:,.2f}".format))),
    "german": text(FRAME.assign(income=FRAME.income.map(german)), sep=";", decimal=","),
    "spaces": text(sep="|").replace("|", "| "),
    "bom crlf": text(lineterminator="\r\n").rstrip().encode("utf-8-sig"),
    "cr": text(lineterminator="\r"),
    "utf-16": text(sep="\t").encode("utf-16"),
    "windows-1252": text().encode("cp1252"),
    "title": "Customers, 2021\n\n" + text(),
    "padded title": "Customers,,,,,,\nas of,March,,,,,\n,,,,,,\n" + text(),
    "empty rows": with_blank_rows(text(), "", ",,,,,,", "  ", ",,"),
    "question marks": text(na_rep="?"),
    "N/A": text(na_rep="N/A"),
    "odd spaces and accents": unicodedata.normalize("NFD", text().replace("St. ", "St.\xa0 ")),
    "upper case": text().upper(),
    "day first": text(date_format="%d/%m/%Y"),
    "month first": text(date_format="%m/%d/%y"),
    "month names": text(date_format="%B %d, %Y"),
    "times": text(date_format="%Y-%m-%dT00:00:00Z"),
    "odd names": text(FRAME.rename(columns={"age": 'a"; DROP --', "income": "=it's\n%"})),
    "json lines": FRAME.to_json(orient="records", lines=True, date_format="iso"),
    "parquet": FRAME.to_parquet(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_same_table_saved_another_way(spelling):
    content = SPELLINGS[spelling]
    Path("clean.csv").write_bytes(text().encode())
    Path("it's [1].dat").write_bytes(content if isinstance(content, bytes) else content.encode())
    clean, other = encoded("clean.csv"), encoded("it's [1].dat")
    assert_allclose(other.x, clean.x, atol=1e-6)
    assert_array_equal(other.ids, clean.ids)
    assert_array_equal(other.y, clean.y)


def test_many_packed_files_in_any_column_order():
    Path("parts").mkdir()
    Path("clean.csv").write_bytes(text().encode())
    Path("parts/_SUCCESS").touch()
    Path("parts/1.csv.gz").write_bytes(gzip.compress(text(FRAME[:200]).encode()))
    Path("parts/2.csv.bz2").write_bytes(bz2.compress(text(FRAME[200:300].iloc[:, ::-1]).encode()))
    Path("parts/3.csv").write_bytes(text(FRAME[300:], header=False).encode())
    for data in ("parts", "parts/?.*"):
        assert_array_equal(encoded(data).x, encoded("clean.csv").x)


def test_what_is_decided_is_described():
    text(
        FRAME.assign(
            row_id=range(700),
            same=1,
            nothing=None,
            code="0" + FRAME.index.astype(str).str[-1] + "00",
        ),
        path_or_buf="d.csv",
    )
    lines = corpus_from("d.csv", target="SPENT", ignore="loyal").encoding.describe()
    assert lines[:4] == [
        "regression of spent",
        "numbers: age, income",
        "dates: joined",
        "categories: city (3), code (10)",
    ]
    assert lines[4].startswith("embedded: shop_id")
    assert (
        lines[5]
        == "not used: loyal (ignored), row_id (all different), same (constant), nothing (empty)"
    )


def test_quoted_separators_and_newlines():
    rows = [f'{n % 2},"a,\r\n""{n % 3}""",{n}' for n in range(100)]
    Path("d.csv").write_bytes("\r\n".join(["y,note,n", *rows]).encode("utf-8-sig"))
    corpus = corpus_from("d.csv", target="y", valid_fraction=0)
    assert everything(corpus.train).y.tolist() == [0, 1] * 50
    assert len(corpus.encoding.features.categories[0].values) == 3


def test_a_late_fraction_and_big_identifiers_keep_their_values():
    ids = ["16777216", "16777217", "9007199254740992", "9007199254740993", ""]
    rows = [f"{n % 3},{ids[n % 5]},{n % 2}" for n in range(30_000)]
    Path("d.csv").write_text("\n".join(["x,user,y", *rows, "1.5,,0"]))
    corpus = corpus_from("d.csv", target="y", valid_fraction=0)
    x = everything(corpus.train).x[:, 0]
    assert x[1] < x[-1] < x[2]
    assert corpus.encoding.features.categories[0].values == sorted(ids)


def test_an_outlier_does_not_flatten_the_rest_and_validation_rows_do_not_count():
    pd.DataFrame({"x": [*np.linspace(0, 1, 299), 1e15], "y": np.arange(300) % 2}).to_csv(
        "d.csv", index=False
    )
    Path("v.csv").write_text("x,y\n1e300,0\n-7,1\n")
    alone, validated = encoded("d.csv", "y", valid_fraction=0), encoded("d.csv", "y", valid="v.csv")
    assert alone.x[:-1, 0].std() > 0.1 and np.abs(alone.x[:, 0]).max() <= 6
    assert_array_equal(validated.x, alone.x)


def test_statistics_come_from_the_training_rows():
    from hpcnn.data.splits import held_out_rows

    held = held_out_rows(700, 0.1, 0)
    text(
        FRAME.assign(
            city=FRAME.city.mask(held, "Bern"),
            income=FRAME.income.mask(held, 1e9),
            spent=FRAME.spent.mask(held, 1e9),
        ),
        path_or_buf="d.csv",
    )
    encoding = corpus_from("d.csv", target="spent").encoding
    assert encoding.target.mean == pytest.approx([FRAME.spent[~held].mean()])
    assert encoding.features.numbers[1].median == pytest.approx(FRAME.income[~held].median())
    assert "bern" not in encoding.features.categories[0].values


def test_labels_that_are_missing_or_spelt_otherwise():
    Path("d.csv").write_text("1, a\n2, b\n3, ?\n\n4, a\n5,\n6, b\n")
    Path("v.csv").write_text("|junk\n1, B.\n2, a.\n3, a\n")
    corpus = corpus_from("d.csv", target="-1", valid="v.csv")
    assert (corpus.unlabelled, everything(corpus.valid).y.tolist()) == (2, [1, 0, 0])
    Path("v.csv").write_text("1, c\n2, a\n")
    with pytest.raises(UserError, match="label 'c'"):
        corpus_from("d.csv", target="-1", valid="v.csv")


def test_row_and_class_weights_have_the_mean_one():
    Path("d.csv").write_text("x,w,y\n1,1,a\n2,1,a\n3,4,a\n4,2,b\n")

    def weights(**options):
        return encoded("d.csv", "y", valid_fraction=0, **options).weights

    assert_allclose(weights(weight="w"), [0.5, 0.5, 2, 1])
    assert_allclose(weights(class_weight="balanced"), [2 / 3, 2 / 3, 2 / 3, 2])
    assert_allclose(weights(weight="w", class_weight="b=5"), [0.25, 0.25, 1, 2.5])


@pytest.mark.parametrize(
    "content, options, message",
    [
        (text(), {"target": "loyl"}, "did you mean 'loyal'"),
        (text(), {"target": ()}, "needs --target"),
        (text(), {"weight": "spent"}, "from 0 up"),
        (text() + "1,2,3\n", {}, "line 702"),
        (
            text(FRAME.assign(age=[*range(699), "forty"])),
            {},
            "'age' holds numbers, but also 'forty'",
        ),
        ("a;loyal\n1,234;x\n2,500;y\n", {}, "--decimal comma"),
        ("a,loyal\n01/02/2024,x\n03/04/2024,y\n", {}, "--dates day-first"),
        ("a,loyal\n", {}, "no row has a value"),
        ("", {}, "is empty"),
        ("PK\3\4\0\0\0\1\0", {}, "is not CSV"),
        ("PAR1 and no more", {}, "cannot read d.csv"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_what_cannot_be_read_is_named(content, options, message):
    Path("d.csv").write_bytes(content.encode())
    with pytest.raises(UserError, match=message):
        corpus_from("d.csv", **{"target": "loyal", **options})


def test_a_stray_line_above_json_is_blamed_on_the_json():
    Path("d.jsonl").write_text("# exported today\n" + SPELLINGS["json lines"])
    with pytest.raises(UserError, match=r"cannot read d\.jsonl: .*JSON"):
        corpus_from("d.jsonl", target="loyal")


def test_accountants_negative_numbers():
    Path("d.csv").write_text("x,y\n1,(2.5)\n2,2.5-\n3,\N{MINUS SIGN}2.5\n4,-$2.5\n", "utf-8")
    assert corpus_from("d.csv", target="y", task="regression").encoding.target.mean == [-2.5]


def test_an_option_settles_what_is_ambiguous():
    Path("d.csv").write_text("a;b;y\n1,234;01/02/2024;x\n1,234;01/02/2024;x\n2,500;03/04/2024;y\n")
    options = {"target": "y", "valid_fraction": 0, "decimal": "comma", "dates": "day-first"}
    number, date = corpus_from("d.csv", **options).encoding.features.numbers
    assert (number.median, date.median) == (1.234, datetime(2024, 2, 1, tzinfo=UTC).timestamp())


FORMATS = [
    "%Y-%m-%d %H:%M:%S",
    "%d.%m.%Y %H:%M:%S",
    "%a, %d %b %Y %H:%M:%S GMT",
    "%d-%b-%y %I:%M:%S %p",
]


@given(st.datetimes(datetime(1970, 1, 1), datetime(2068, 1, 1)), st.sampled_from(FORMATS))
def test_dates_agree_with_the_standard_library(moment, form):
    dates = Dates(pa.array([moment.strftime(form).lower(), "2023-02-29", "2020-01-01t01:30+01:30"]))
    expected = moment.replace(microsecond=0, tzinfo=UTC).timestamp()
    assert_array_equal(dates.seconds(dates.evident_order()), [expected, np.nan, 1577836800])


@pytest.mark.parametrize("rows", [1, 131, 1000])
def test_numbers_are_encoded_by_their_formula(rows):
    random = np.random.default_rng(rows)
    x = random.standard_normal(rows) * 10 ** (43 * random.random(rows) ** 4 - 3)
    x[2::7], knots = np.nan, [-9.0, -1.0, 0.0, 0.5, 70.0]
    numbers = [
        Number("a", 0.2, 1, 3, 0.1, 20, knots, True),
        Number("b", -4, 0, 0.5, -1, 0.7, [], False, periods=(7.0,)),
    ]
    frame = {"a": x, "b": x.clip(-1e6, 1e6)}
    encoding = Encoding(TableFeatures([], numbers, [], []), Values(["y"], [0], [1]))
    ((found, _),) = table_in_memory(frame, SpellingConfig()).unlabelled_chunks(encoding)
    a, b = np.nan_to_num(frame["a"], nan=0.2), np.nan_to_num(frame["b"], nan=-4)
    expected = [
        (np.arcsinh(((a - 1) / 3).clip(-1e30, 1e30)) - 0.1) / 20,
        np.isnan(x),
        ((np.arcsinh(b / 0.5) + 1) / 0.7).clip(-6, 6),
        np.sin(2 * np.pi * b / 7),
        np.cos(2 * np.pi * b / 7),
        np.interp(a, knots, range(5)),
    ]
    np.testing.assert_allclose(found.x.T, expected, atol=2e-6)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_an_accent_that_first_comes_far_into_a_file(encoding):
    lines = ["city,y\n", *["Bern,1\nBasel,0\n"] * 80_000, *["Zürich,1\n"] * 20]
    Path("t.csv").write_text("".join(lines), encoding)
    (city,) = corpus_from("t.csv", target="y").features.categories
    assert city.values == ["basel", "bern", "zürich"]


def test_a_model_that_met_decimal_commas_asks_about_a_lone_point():
    Path("t.csv").write_text("a;y\n" + "1.234,5;1\n7,5;0\n" * 20)
    Path("new.csv").write_text("a;y\n1.234;1\n")
    encoding = corpus_from("t.csv", target="y").encoding

    def encoded(**spelling):
        with open_source([Path("new.csv")], "test", SpellingConfig(**spelling), ["a"]) as source:
            return next(source.chunks(encoding)).x[0, 0]

    with pytest.raises(UserError, match="two ways"):
        encoded()
    assert encoded(decimal="comma") > 0 > encoded(decimal="point")


def test_one_common_value_among_all_different_ones_is_kept():
    Path("t.csv").write_text("note,y\n" + "".join(f"usual,0\nnote {n},1\n" for n in range(200)))
    assert corpus_from("t.csv", target="y").features.categories[0].values == ["usual"]
