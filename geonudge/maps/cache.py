"""Finished steps of a run, kept so that a later pass or a resumed run need not repeat them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import fsspec
from numcodecs import LZ4

from geonudge.maps.blobs import put
from geonudge.maps.packing import from_bytes, to_bytes
from geonudge.maps.store import Slices

T = TypeVar("T")

_CODEC = LZ4(acceleration=4)


@dataclass(frozen=True)
class Cache:
    """A folder that every worker can reach. Its name stands for the inputs and settings."""

    url: str

    def read(self, name: str) -> Any:
        files, path = fsspec.url_to_fs(f"{self.url}/{name}")
        return from_bytes(_CODEC.decode(files.cat_file(path)))

    def keep(self, name: str, compute: Callable[[], T], *, anew: bool = False) -> T:
        """The stored result, computed first if need be. It is read back, as after a resume."""
        files, path = fsspec.url_to_fs(f"{self.url}/{name}")
        if files.exists(path) and not anew:
            return self.read(name)
        packed = to_bytes(compute())
        put(files, path, _CODEC.encode(packed))
        return from_bytes(packed)


def tile_name(stage: str, tile: Slices) -> str:
    return f"{stage}/{'.'.join(str(side.start) for side in tile)}"
