"""The record of what a study read: each input's path and checksum."""

import hashlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from geonudge.data.files import checksum, is_remote, is_url, members
from geonudge.errors import InputError


@dataclass(frozen=True)
class Source:
    """A file that the study reads, or an object in memory. `stamp` is taken on opening it."""

    name: str
    role: str
    item: Any
    folder: Path
    stamp: object = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "stamp", _stamp(self.item))

    @property
    def identity(self) -> str | int:
        return self.item if isinstance(self.item, str) else id(self.item)

    @property
    def path(self) -> str:
        if not isinstance(self.item, str):
            return f"<{type(self.item).__name__} in memory>"
        # The query of a signed address is a secret, and reports get passed around.
        if is_url(self.item):
            return self.item.partition("?")[0]
        return self.item.removeprefix(f"{self.folder.resolve()}{os.sep}")


def record(sources: Sequence[Source]) -> list[dict[str, Any]]:
    """{name, role, path, sha256} of each source. A file that serves twice is read once."""
    items = {source.identity: source.item for source in sources}
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        digests = dict(zip(items, pool.map(_digest, items.values()), strict=True))
    _check_unchanged(sources)
    distinct = {(source.role, source.name, source.identity): source for source in sources}
    return [
        {"name": name, "role": role, "path": source.path, "sha256": digests[identity]}
        for (role, name, identity), source in distinct.items()
    ]


def _check_unchanged(sources: Sequence[Source]) -> None:
    """A checksum must be of the very bytes that were learned from or scored."""
    for source in sources:
        if source.stamp != _stamp(source.item):
            raise InputError(
                f"{source.path} changed while it was being read. Run again once it is finished."
            )


def _stamp(item: Any) -> object:
    if not isinstance(item, str) or is_remote(item):
        return None
    states = [path.stat() for path in members(Path(item))]
    return hash(tuple((state.st_size, state.st_mtime_ns) for state in states))


def _digest(item: Any) -> str | None:
    if isinstance(item, str):
        return checksum(item)
    if hasattr(item, "to_wkb"):
        from geonudge.data.vectors import frame_checksum

        return frame_checksum(item)
    import pandas as pd

    if not isinstance(item, pd.DataFrame):
        from geonudge.data.arrays import array_checksum

        return array_checksum(item)
    # Lists and dicts in cells have no hash of their own.
    rows = pd.util.hash_pandas_object(item.apply(lambda c: c.map(str) if c.dtype == object else c))
    return hashlib.sha256(repr(list(item)).encode() + rows.to_numpy().tobytes()).hexdigest()
