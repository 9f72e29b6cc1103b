import gzip
import zipfile

import geopandas as gpd
import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from geonudge.data.tables import read_table
from geonudge.errors import InputError

CLEAN = "kind,revenue,open,stars\ncafé,1200.5,1,4.5\nbar,,0,3\ncafé,-1250000,1,2.125\n"
NAMES = ["kind", "revenue", "open", "stars"]
HEADER, *LINES = CLEAN.splitlines()
UNTIDY = {
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "thousands": CLEAN.replace("1200.5", '"1,200.5"').replace("-1250000", '"-1,250,000"'),
    "german thousands": CLEAN.replace(",", ";")
    .replace(".", ",")
    .replace("1200", "1.200")
    .replace("1250000", "1.250.000"),
    "hard spaces": CLEAN.replace("1200", "1\u00a0200").replace("-1250000", "−1\u202f250\u202f000"),
    "accounting": CLEAN.replace("1200.5", '"$1,200.50"').replace("-1250000", '"($1,250,000)"'),
    "title": 'Shops,,,\n"Exported\non Monday"\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "footnotes": CLEAN + "\nSource: the city\n* provisional figures,,,\n",
    "total": CLEAN + "Total,-1248799.5,2,\n",
    "pasted twice": "\n".join([HEADER, LINES[0], HEADER, *LINES[1:]]),
    "headers": CLEAN.replace(HEADER, "KIND, Revenue ,Open\u00a0,STARS"),
    "spaced": CLEAN.replace(",", ", ").replace("1200.5", '"1,200.5"'),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "gap spelt out": CLEAN.replace("bar,,", "bar,#N/A,"),
    "yes and no": CLEAN.replace(",1,", ",Yes,").replace(",0,", ",FALSE,"),
    "accent in two parts": CLEAN.replace("é", "e\u0301", 1),
}


def saved(tmp_path, text, name="shops.csv"):
    (tmp_path / name).write_bytes(text.encode())
    return tmp_path / name


def assert_clean(table):
    assert table.values("kind").tolist() == ["café", "bar", "café"]
    assert_array_equal(table.values("revenue"), [1200.5, np.nan, -1250000])
    assert_array_equal(table.values("open"), [1, 0, 1])
    assert_array_equal(table.values("stars"), [4.5, 3, 2.125])


@pytest.mark.parametrize("wanted", [NAMES, []], ids=["named", "unnamed"])
@pytest.mark.parametrize("form", UNTIDY)
def test_untidy_files_read_as_the_clean_one(tmp_path, form, wanted):
    assert_clean(read_table(saved(tmp_path, UNTIDY[form]), wanted))


def test_every_format_reads_alike(tmp_path):
    frame = pd.read_csv(saved(tmp_path, CLEAN))
    points = gpd.GeoDataFrame(frame, geometry=gpd.points_from_xy([0, 1, 2], [0, 1, 2]), crs=4326)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("shops.txt", CLEAN)
        archive.writestr("__MACOSX/._shops.txt", "")
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_excel(tmp_path / "a.XLSX", startrow=2, startcol=1, index=False, engine="openpyxl")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    frame.to_json(tmp_path / "a.json", orient="records", indent=2)
    points.to_parquet(tmp_path / "b.parquet")
    points.to_file(tmp_path / "b.gpkg")
    points.to_file(tmp_path / "b.json", driver="GeoJSON")
    for source in [*tmp_path.iterdir(), frame, frame.set_index("kind"), points]:
        assert_clean(read_table(source))
    assert all(read_table(path).frame.crs == 4326 for path in tmp_path.glob("b.*"))


def test_the_sheet_with_the_columns_is_read(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this workbook"])
    sheet = book.create_sheet("Data")
    for row in (["dose", "note"], [1.234, "0,5"], [2.345, "1,5"]):
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read_table(tmp_path / "a.xlsx", ["dose"]).numbers("dose").tolist() == [1.234, 2.345]
    with pytest.raises(InputError, match=r"no sheet 'Dta'.*Data"):
        read_table(tmp_path / "a.xlsx", part="Dta")


@given(
    st.lists(st.integers(-(10**11), 10**11).filter(lambda n: n % 100), min_size=1, max_size=8),
    st.sampled_from([(",", "."), (".", ","), (" ", ","), ("'", "."), ("", ","), ("", ".")]),
)
def test_numbers_survive_any_convention(cents, marks):
    style = str.maketrans({",": marks[0], ".": marks[1]})
    frame = pd.DataFrame({"a": [f"{amount / 100:,.2f}".translate(style) for amount in cents]})
    assert read_table(frame).numbers("a").tolist() == [amount / 100 for amount in cents]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a;b\n1.234;0,5\n980;1\n", [1234, 980]),
        ("a;b\n1.234;0.5\n980;1\n", [1.234, 980]),
        ('a,b\n"1,234",0.5\n980,1\n', [1234, 980]),
        ("a,b\n1.234,5\n980,1\n", [1.234, 980]),
        ("a,b\n12.3%,5\n7%,1\n", [0.123, 0.07]),
        ("a,b\n1970-01-03,5\n1971-01-01,1\n", [2, 365]),
        ("a,b\n-9999,5\n3,1\n", [np.nan, 3]),
        ("a,b\n-9999,5\n-8000,1\n", [-9999, -8000]),
        ("a,b\n1,5\n2\n3,1\n", [1, 2, 3]),
        ("name,a\nCorner shop,5\nLast shop,\n", [5, np.nan]),
        ("a,b\n1,5\n2,5\nProvisional\n", [1, 2]),
        pytest.param("a,wkt\n1," + "x" * 200_000 + "\n", [1], id="long cell"),
    ],
)
def test_cells_are_read_in_their_context(tmp_path, text, expected):
    assert_array_equal(read_table(saved(tmp_path, text)).values("a"), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b\n1.234;5\n980;1\n", r"row 2: '1.234' in 'a' may have a decimal mark or a thousands"),
        ('a,b\n"1,234",5\n980,1\n', r"row 2: '1,234' in 'a' may have"),
        ("title\n\na,b\n1,1\n\nabout 2,1\n3,1\n", r"row 6: 'about 2' in 'a' .* categorical: true"),
        ('a,b\n1.234,"1,2"\n', r"'1.234' in 'a' may have"),
        ("a,b\n1.5 ha,1\n2.5 ha,1\n", r"'1.5 ha' in 'a' is not a number"),
        ("a,b\n$5,1\n$6,1\n€7,1\n", r"row 4: '€7'"),
        ("a,b\n01/02/2024,1\n03/02/2024,1\n", r"dates as 2024-01-31"),
        ("a,b\n1,1\ninf,1\n", r"row 3: 'a' is infinite"),
        ("a,b\n1,1\n2,5,1\n", r"row 3: 3 cells under 2 headings"),
        ('a,b\n1,"x\n2,y\n3,z\n', r"row 2: a quote is not closed"),
        ("a,b,a\n1,2,3\n", r"2 columns named 'a'"),
        ("ab,c\n1,2\n", r"no column 'a'. Did you mean 'ab'"),
        ("1,2\n3,4\n", r"Add a header row"),
        ("a,b\n", r"has no rows"),
        ("\n", r"is empty"),
    ],
)
def test_doubtful_files_are_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"shops\.csv.*{message}"):
        read_table(saved(tmp_path, text), ["a"]).values("a")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("padding", [0, 5000])
def test_other_encodings_get_the_remedy(tmp_path, encoding, padding):
    (tmp_path / "a.csv").write_bytes(("a,b\n" + "x,1\n" * padding + "é,1\n").encode(encoding))
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_table(tmp_path / "a.csv")


@pytest.mark.parametrize("name", ["a.csv.gz", "a.zip", "a.xlsx", "a.parquet", "a.gpkg", "a.jsonl"])
def test_damaged_files_are_named(tmp_path, name):
    with pytest.raises(InputError, match=name):
        read_table(saved(tmp_path, CLEAN, name))


def test_labels_keep_what_matters():
    frame = pd.DataFrame(
        {
            "zip": ["02134", " 10001", ""],
            "ward": [1.0, 20.0, np.nan],
            "country": ["NA", "ZA", "n/a"],
            "kind": ["Cafe", "CAFE ", "Cafe"],
        }
    )
    table = read_table(frame)
    assert table.labels("zip").tolist() == ["02134", "10001", pd.NA]
    assert table.labels("ward").tolist() == ["1", "20", pd.NA]
    assert table.labels("country").tolist() == ["NA", "ZA", pd.NA]
    assert table.values("kind").tolist() == ["Cafe"] * 3


@pytest.mark.parametrize(
    "name", ["nhefs/NHEFS.csv", "acic2016/x.csv", "tcga40/log2_expression.csv.gz"]
)
def test_real_tables_agree_with_pandas(real_data, name):
    expected = pd.read_csv(real_data / "tabular" / name).iloc[:, 1:]
    table = read_table(real_data / "tabular" / name)
    for column in expected:
        assert table.values(column).tolist() == pytest.approx(list(expected[column]), nan_ok=True)
