"""Finding the files that a study names, on disk or on the web, and their checksums."""

import glob
import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath, PureWindowsPath
from urllib.parse import urlsplit

from geonudge.data.limits import MAX_MOSAIC_FILES, refuse_over
from geonudge.errors import InputError
from geonudge.study.section import as_tuple, suggest

TIMEOUT_S = 60


@contextmanager
def naming(label: str) -> Iterator[None]:
    """Puts the key that an input belongs to in front of any complaint about it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{label}: {error}") from None


def is_url(path: str) -> bool:
    return "://" in path


def suffix(path: str) -> str:
    """The lower-case ending of a file's name, whatever query a URL carries."""
    return PurePosixPath(urlsplit(path).path if is_url(path) else path).suffix.lower()


def find_paths(patterns: str | Sequence[str], folder: Path) -> tuple[str, ...]:
    """The absolute paths and URLs that `patterns` stand for. Each pattern must match."""
    paths = [path for pattern in as_tuple(patterns) for path in _find(pattern, folder)]
    refuse_over(len(paths), MAX_MOSAIC_FILES, "files", "Merge them, or narrow the pattern.")
    return tuple(dict.fromkeys(paths))


def _find(pattern: str, folder: Path) -> list[str]:
    if is_url(pattern):
        return [pattern]
    pattern = os.path.expanduser(pattern)  # noqa: PTH111 (Path.expanduser raises on "~lock.tif")
    path = folder / pattern
    if os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        return [str(path.resolve())]
    # Path.glob takes no absolute pattern.
    matches = sorted(glob.glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207
    if matches:
        return [str((folder / match).resolve()) for match in matches]
    if PureWindowsPath(pattern).drive and os.name != "nt":
        raise InputError(f"{pattern} is a Windows path. Give it relative to the study file.")
    beside = sorted(item.name for item in path.parent.glob("*"))
    hint = suggest(path.name, beside) if beside else "Paths are relative to the study file."
    raise InputError(f"the file {path} does not exist. Check the path. {hint}")


def download(url: str, sha256: str | None, folder: str, name: str) -> str:
    """The cached copy of `url`, fetched if it is missing or its checksum differs."""
    import pooch

    cache = Path(os.environ.get("GEONUDGE_CACHE") or pooch.os_cache("geonudge")) / folder
    try:
        return pooch.retrieve(url, sha256, name, cache, downloader=_downloader(url))
    except OSError as error:
        raise InputError(
            f"cannot download {url} ({type(error).__name__}). Check the address and the network, "
            f"or put {name} in the folder that GEONUDGE_DATA names."
        ) from None
    except ValueError as error:
        reason = str(error).split(". ")[0]
        raise InputError(
            f"{url}: {reason}. Check the address and the checksum: the file may have changed."
        ) from None


def _downloader(url: str) -> object:
    import pooch

    return pooch.HTTPDownloader(timeout=TIMEOUT_S) if url.startswith("http") else None


def reachable(path: str, *, in_ranges: bool = False) -> str:
    """A path to read from: a web file's cached copy, unless it can be read `in_ranges`."""
    if not path.startswith(("http://", "https://")):
        return path
    import requests

    try:
        # A signed address allows GET alone; the body is never read.
        with requests.get(path, headers=_FIRST_BYTE, stream=True, timeout=TIMEOUT_S) as reply:
            reply.raise_for_status()
    except requests.RequestException as error:
        reason = type(error).__name__ if error.response is None else error.response.status_code
        raise InputError(f"cannot reach {path} ({reason}). Check the address.") from None
    if in_ranges and reply.status_code == requests.codes.partial_content:
        return path
    version = [reply.headers.get(key) for key in ("ETag", "Last-Modified", "Content-Length")]
    folder = hashlib.sha256(repr((path, version)).encode()).hexdigest()[:16]
    return download(path, None, folder, PurePosixPath(urlsplit(path).path).name)


_FIRST_BYTE = {"Range": "bytes=0-0"}


def is_remote(path: str) -> bool:
    return is_url(path) or path.startswith("/vsi")


def members(path: Path) -> list[Path]:
    """The files in a folder, at any depth, or the one file itself."""
    return sorted(item for item in (path, *path.rglob("*")) if item.is_file())


def checksum(path: str | Path) -> str | None:
    """The SHA-256 of a file, or of a folder's names and files. None for a file read remotely."""
    if is_remote(str(path)):
        return None
    path = Path(path)
    if path.is_dir():
        listing = [(item.relative_to(path).as_posix(), checksum(item)) for item in members(path)]
        return hashlib.sha256(repr(listing).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
