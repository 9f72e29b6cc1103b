"""A run's folder, local or on object storage, in which a file appears whole or not at all."""

import errno
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import fsspec
from fsspec.implementations.local import LocalFileSystem

from geonudge.errors import InputError

FORMAT = 1
"""The version of the folder's layout, as recorded in summary.json."""
_NEARLY_FULL = 64 * 2**20


def locate(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system of a run's folder, and the folder's path in it."""
    if "::" in url and "://" not in url:
        raise InputError(f"{url} holds '::', which is read as a chain of URLs. Give another name.")
    try:
        return fsspec.url_to_fs(url)
    except (ValueError, ImportError) as error:
        raise InputError(
            f"{url} cannot be reached ({error}). Give a local folder, or a URL such as s3://bucket/"
            "plan with its fsspec package installed."
        ) from None


class Folder:
    """The folder at a path or an fsspec URL."""

    def __init__(self, url: str | Path) -> None:
        self._files, self._root = locate(str(url))
        self._local = isinstance(self._files, LocalFileSystem)
        self.url = self._root if self._local else str(url).rstrip("/")

    @property
    def store(self) -> str:
        return f"{self.url}/plan.zarr"

    def has(self, name: str) -> bool:
        return self._files.exists(f"{self._root}/{name}")

    def read(self, name: str) -> bytes:
        return self._files.cat_file(f"{self._root}/{name}")

    @contextmanager
    def local_copy(self, name: str) -> Iterator[Path]:
        """The file on this machine, for libraries that read only from there."""
        if self._local:
            yield Path(self._root, name)
            return
        with tempfile.TemporaryDirectory() as copies:
            self._files.get_file(f"{self._root}/{name}", f"{copies}/{name}")
            yield Path(copies, name)

    def remove(self, name: str) -> None:
        if self.has(name):
            self._files.rm_file(f"{self._root}/{name}")

    def workshop(self) -> tempfile.TemporaryDirectory:
        """A local folder for drafts: inside a local run, since a rename cannot cross disks."""
        if not self._local:
            return tempfile.TemporaryDirectory()
        for abandoned in Path(self._root).glob(".drafts-*"):
            shutil.rmtree(abandoned)
        return tempfile.TemporaryDirectory(prefix=".drafts-", dir=self._root)

    def write(self, name: str, workshop: Path, writer: Callable[[Path], object]) -> None:
        """Have `writer` make the file, then bring it in, after any files it made beside it."""
        with tempfile.TemporaryDirectory(dir=workshop) as drafts:
            try:
                writer(Path(drafts, name))
            except Exception as error:
                # Each of GDAL's drivers has its own error for a full disk, and few of them say so.
                if shutil.disk_usage(drafts).free > _NEARLY_FULL:
                    raise
                raise OSError(errno.ENOSPC, "No space left on device", name) from error
            for draft in sorted(Path(drafts).iterdir(), key=lambda path: path.name == name):
                target = f"{self._root}/{draft.name}"
                if self._local:
                    draft.replace(target)
                else:
                    self._files.put_file(str(draft), target)
