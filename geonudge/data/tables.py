"""Tables from files and from memory, read as their clean form would be."""

import gzip
import json
import os
import re
import zipfile
import zlib
from collections.abc import Collection
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any, cast
from xml.etree.ElementTree import ParseError

import pandas as pd
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet

from geonudge.data.columns import Table
from geonudge.data.sheets import Opener, Sheet, read_delimited, read_workbook
from geonudge.errors import InputError

DELIMITED = (".csv", ".tsv", ".tab", ".txt", ".dat", ".psv")
JSON = (".jsonl", ".ndjson", ".json")
WORKBOOKS = (".xlsx", ".xlsm")
PARQUET = (".parquet", ".pq", ".geoparquet")
_DAMAGE = (OSError, EOFError, zlib.error, zipfile.BadZipFile, ParseError, pa.ArrowException)


def read_table(
    source: str | os.PathLike[str] | pd.DataFrame,
    wanted: Collection[str] = (),
    *,
    part: str | None = None,
) -> Table:
    """Read CSV, TSV or JSON Lines (also gzipped or zipped), Parquet, xlsx or a vector file.

    `wanted` names the columns that will be asked for, which helps to find the header and the
    sheet. `part` names the sheet of a workbook, the layer of a vector file or the file in a zip.

    >>> read_table(pd.DataFrame({"Floor Area ": ["1.200,5", "n/a"]})).numbers("floor_area")
    array([1200.5,    nan])
    """
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, "the table in memory")
    path = Path(source)
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    try:
        table = _read_file(path, wanted, part)
    except UnicodeError:
        raise InputError(
            f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel: 'CSV UTF-8'), or as xlsx."
        ) from None
    except _DAMAGE as error:
        raise InputError(
            f"Cannot read {path}: {error}. Check that it is complete, and of the kind "
            "that its name says."
        ) from None
    if not len(table):
        raise InputError(f"{path} has no rows. Give a table with a header and rows.")
    return table


def _read_file(path: Path, wanted: Collection[str], part: str | None) -> Table:
    suffix, opener = _unpacked(path, part)
    label = str(path)
    if suffix in DELIMITED:
        return _from_sheet(read_delimited(opener, label, wanted), label)
    if suffix in WORKBOOKS:
        return _from_sheet(read_workbook(opener, label, wanted, part), label)
    if suffix in PARQUET:
        return _from_frame(_read_parquet(path), label)
    if suffix in JSON and not _is_geojson(opener):
        return _from_frame(_read_json(opener, label), label)
    if suffix in (".xls", ".xlsb", ".numbers"):
        raise InputError(f"{path} is in a format that is not read. Save it as xlsx or CSV.")
    return _from_frame(_read_features(path, part), label)


def _unpacked(path: Path, part: str | None) -> tuple[str, Opener]:
    """The suffix of the file inside any compression, and a way to open its bytes."""
    suffix = path.suffix.lower()
    if suffix == ".gz":
        return PurePath(path.stem).suffix.lower() or ".csv", cast(Opener, partial(gzip.open, path))
    if suffix != ".zip":
        return suffix, lambda: path.open("rb")
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
    if any(name.lower().endswith((".shp", ".gpkg")) for name in names):
        return suffix, lambda: path.open("rb")
    names = [name for name in names if name.lower().endswith(DELIMITED + JSON + WORKBOOKS)]
    chosen = [name for name in names if part in (None, name)]
    if len(chosen) != 1:
        raise InputError(f"{path} holds the tables {names}. Name one with `layer`, or unpack it.")
    return PurePath(chosen[0]).suffix.lower(), partial(_open_member, path, chosen[0])


def _open_member(path: Path, name: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:  # The member stays readable until it is closed.
        try:
            return archive.open(name)
        except RuntimeError as error:
            raise InputError(f"Cannot unpack {path}: {error}. Unpack it first.") from None


def _from_sheet(sheet: Sheet, label: str) -> Table:
    return Table(sheet.cells, label, list(sheet.notes), sheet.delimiter)


def _from_frame(frame: pd.DataFrame, label: str) -> Table:
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(named) if named else frame
    return Table(frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), label)


def _read_parquet(path: Path) -> pd.DataFrame:
    if b"geo" in (pyarrow.parquet.ParquetDataset(path).schema.metadata or {}):
        import geopandas as gpd

        return gpd.read_parquet(path)
    return pd.read_parquet(path)


def _read_features(path: Path, layer: str | None) -> pd.DataFrame:
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        names = [name for name, _ in pyogrio.list_layers(path) if name != "layer_styles"]
        chosen = [name for name in names if layer in (None, name)]
        if len(chosen) != 1:
            raise InputError(f"{path} holds the layers {names}. Name one of them with `layer`.")
        return pyogrio.read_dataframe(path, layer=chosen[0])
    except (DataSourceError, DataLayerError) as error:
        raise InputError(
            f"Cannot read {path} ({error}). Give a CSV, Parquet, JSON Lines, xlsx or vector file."
        ) from None


def _is_geojson(opener: Opener) -> bool:
    with opener() as stream:
        return bool(re.search(rb'"type"\s*:\s*"(Feature|Topology)', stream.read(65536)))


def _read_json(opener: Opener, label: str) -> pd.DataFrame:
    try:
        with opener() as stream:
            table = pyarrow.json.read_json(stream)
    except pa.ArrowInvalid:  # Arrow takes neither one array nor a field whose type varies.
        return pd.DataFrame(_json_records(opener, label), dtype=object)
    if any(pa.types.is_string(field.type) for field in table.schema):
        table.validate(full=True)
    # Nested fields stay in Arrow's form: as Python objects they would take gigabytes.
    return table.to_pandas(
        types_mapper=lambda kind: pd.ArrowDtype(kind) if pa.types.is_struct(kind) else None
    )


def _json_records(opener: Opener, label: str) -> list[Any]:
    with opener() as stream:
        text = stream.read().decode("utf-8-sig")
    is_array = text.lstrip().startswith("[")
    records: list[Any] = []
    for skipped, line in enumerate([text] if is_array else text.split("\n")):
        try:
            parsed = json.loads(line) if line.strip() else {}
        except json.JSONDecodeError as error:
            raise InputError(
                f"{label}, line {skipped + error.lineno}: {error.msg}. "
                "Give one whole JSON object a line."
            ) from None
        except RecursionError:
            raise InputError(f"{label} is nested too deeply. Give flat objects.") from None
        records += parsed if is_array else [parsed] * bool(line.strip())
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f"{label} holds values that are not objects. Give one JSON object a line.")
    return records
