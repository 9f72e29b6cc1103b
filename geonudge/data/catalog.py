"""The data catalog: named data sets, with their addresses, checksums and reading rules."""

import datetime
import os
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Self, TypeVar, get_args
from urllib.parse import urljoin, urlsplit

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError, model_validator

from geonudge.data.files import checksum, download, find_paths
from geonudge.errors import InputError
from geonudge.study import Study
from geonudge.study.documents import read_document
from geonudge.study.layers import BandName, Crs, Image, Input, Raster, Resampling, Sensor
from geonudge.study.quantities import Limit, Number
from geonudge.study.section import PathText, Section, as_tuple, explain, suggest
from geonudge.study.tables import ReaderName

Sha256 = Annotated[
    str, BeforeValidator(lambda text: str(text).lower()), Field(pattern="^[0-9a-f]{64}$")
]
Keys = TypeVar("Keys", bound=Input)


class Rules(Section):
    """How to read a file or one of its bands. A study's own keys take precedence."""

    band: Annotated[int, Field(strict=True)] | str | None = None
    scale: Number | None = None
    offset: Number | None = None
    nodata: Number | None = None
    valid: tuple[Limit, Limit] | None = None
    units: str | None = None
    categorical: bool = False
    circular: bool = False
    resampling: Resampling | None = None
    date: datetime.date | None = None
    made_from: Annotated[tuple[str, ...], BeforeValidator(as_tuple)] = ()

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"band": value} if cls is Rules and isinstance(value, int | str) else value


class Entry(Rules):
    """One data set."""

    path: PathText | None = None
    """The file, relative to the catalog or to the folder that GEONUDGE_DATA names."""
    url: str | None = None
    sha256: Sha256 | None = None
    beside: dict[PathText, Sha256] = Field(default_factory=dict)
    """Files that belong next to it, such as a shapefile's parts, with their checksums."""
    bands: dict[str, Rules] = Field(default_factory=dict)
    crs: Crs | None = None
    sensor: Sensor | None = None
    layer: str | None = None
    field: str | None = None
    sheet: str | None = None
    reader: ReaderName | None = None
    key: str | None = None
    description: str | None = None
    homepage: str | None = None
    licence: str | None = None
    citation: str | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.path is None and self.url is None:
            raise ValueError("give `path`, `url` or both")
        if self.url is not None and self.sha256 is None:
            raise ValueError("`url` needs `sha256`, so that a changed file is noticed: add it")
        for name in self.beside:
            if PurePosixPath(name).name != name:
                raise ValueError(f"beside: {name!r} should be a bare file name")
        return self


def read_catalog(path: Path) -> dict[str, Entry]:
    """The entries of a catalog file, by name."""
    try:
        return TypeAdapter(dict[str, Entry]).validate_python(read_document(path))
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from None


@lru_cache(maxsize=4)
def _cached_catalog(path: Path, content: str | None) -> dict[str, Entry]:
    return read_catalog(path)


def fetch(entry: Entry, folder: Path) -> str:
    """The entry's file: beside the catalog in `folder`, under GEONUDGE_DATA, or downloaded."""
    relative = PurePosixPath(entry.path or PurePosixPath(urlsplit(entry.url or "").path).name)
    shared = [Path(root) for root in [os.environ.get("GEONUDGE_DATA")] if root]
    places = [
        folder / relative,
        *(root / name for root in shared for name in (relative, relative.name)),
    ]
    for path in filter(Path.exists, places):
        _verify(path, entry.sha256)
        for name, sha256 in entry.beside.items():
            _verify(path.with_name(name), sha256)
        return str(path.resolve())
    if entry.url is None or entry.sha256 is None:
        origin = f" It comes from {entry.homepage}." if entry.homepage else ""
        raise InputError(
            f"{relative} is neither in {folder} nor in the folder that GEONUDGE_DATA names, and "
            f"the catalog gives no url. Put it in one of them.{origin}"
        )
    for name, sha256 in entry.beside.items():
        download(urljoin(entry.url, name), sha256, entry.sha256[:16], name)
    return download(entry.url, entry.sha256, entry.sha256[:16], relative.name)


def _verify(path: Path, sha256: str | None) -> None:
    found = None
    if sha256 and path.exists():
        status = path.stat()
        found = _cached_checksum(
            path.resolve(), (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        )
    if found != sha256:
        raise InputError(
            f"{path} has the checksum {found}, not the catalog's {sha256}. "
            "Replace the file, or correct the catalog."
        )


@lru_cache(maxsize=256)
def _cached_checksum(path: Path, version: tuple[int, ...]) -> str | None:
    """A study may name many bands of one large file."""
    return checksum(path)


def resolve(keys: Keys, study: Study) -> Keys:
    """`keys` ready to read: a `source` filled in from the catalog, and `path` made absolute.

    `path` becomes one string, or a tuple when it stands for several files.
    """
    if keys.source is not None:
        return _from_catalog(keys, study)
    patterns = getattr(keys, "path", None)
    if patterns is None:
        return keys
    paths = find_paths(patterns, study.folder)
    return keys.model_copy(update={"path": paths[0] if len(paths) == 1 else paths})


def catalog_path(study: Study) -> Path:
    """The catalog that the study names, or the usual one beside it. It need not exist."""
    return study.folder / (study.catalog or "data_catalog.yaml")


def _from_catalog(keys: Keys, study: Study) -> Keys:
    path = catalog_path(study)
    if not path.is_file():
        raise InputError(
            f"source {keys.source!r} needs a catalog, and {path} does not exist. "
            "Name the file with `catalog:`."
        )
    entries = _cached_catalog(path, checksum(path))
    if keys.source not in entries:
        raise InputError(f"{path} has no entry {keys.source!r}. {suggest(keys.source, entries)}")
    entry = entries[keys.source]
    own = {key: getattr(keys, key) for key in keys.model_fields_set}
    merged = _given(entry) | own
    if isinstance(keys, Image):
        bands = {name: rules for name, rules in entry.bands.items() if name in get_args(BandName)}
        merged["bands"] = {
            name: _known({"band": name} | _given(rules), Raster) for name, rules in bands.items()
        } | keys.bands
    elif (rules := entry.bands.get(merged.get("band", ""))) is not None:
        merged |= _given(rules) | {key: item for key, item in own.items() if key != "band"}
    merged |= {"source": None, "path": fetch(entry, path.parent)}
    try:
        return type(keys).model_validate(_known(merged, type(keys)))
    except ValidationError as error:
        raise InputError(f"{path}: {keys.source}: {explain(error)}") from None


def _given(rules: Rules) -> dict[str, Any]:
    return {key: getattr(rules, key) for key in rules.model_fields_set}


def _known(keys: dict[str, Any], model: type[Section]) -> dict[str, Any]:
    return {key: item for key, item in keys.items() if key in model.model_fields}
