"""A folder in the hands of one run: never someone else's files, and never old results with new."""

import hashlib
import json
import socket
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from fsspec.implementations.local import LocalFileSystem

from geonudge.errors import InputError
from geonudge.maps.blobs import put, remove_tree
from geonudge.outputs.folder import locate

_MARK, _LOCK, _WORK = ".geonudge.json", ".geonudge.lock", ".work"
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"}
# On object storage, a run renews its lease this often, and loses it after six misses.
_RENEWAL_S = 10


class Claim:
    """The folder's mark names the plan whose files are in it. Unfinished steps lie in `.work`."""

    def __init__(self, url: str) -> None:
        self._files, self._root = locate(url)
        self.local = isinstance(self._files, LocalFileSystem)
        self.url = self._root if self.local else url.rstrip("/")

    def is_at(self, url: str) -> bool:
        return self._address == Claim(url)._address

    @property
    def _address(self) -> str:
        return str(Path(self.url).resolve()) if self.local else self.url

    def finished(self, key: str) -> bool:
        """Whether the plan of `key` is here, whole."""
        mark = self._mark()
        needed = ["summary.json", "plan.zarr/.zmetadata", "model/model.json", *mark["files"]]
        return mark["plan"] == key and all(map(self.has, needed))

    def is_new(self) -> bool:
        """Whether no run has left a model or a step here."""
        return not self._listing("") & {"model", _WORK}

    def has(self, name: str) -> bool:
        return self._files.exists(f"{self._root}/{name}")

    def model_key(self, name: str) -> str | None:
        """The key of the model in the subfolder `name`, if there is one."""
        return self._json(f"{name}/model.json").get("key")

    def spare(self, inputs: Iterable[Path]) -> None:
        """Refuse a study that reads a file which its own plan would replace."""
        doomed = {Path(self._address, name) for name in [*self._mark()["files"], "plan.zarr"]}
        for path in inputs:
            if path.resolve() in doomed:
                raise InputError(
                    f"{path} is an input, and the new plan in {self.url} would replace it. "
                    "Copy it to another folder, or give another --out."
                )

    def workspace(self, *keys: str) -> list[str]:
        """A subfolder for each key. What other inputs or settings left behind is removed."""
        for name in self._listing(_WORK) - set(keys):
            remove_tree(self._files, f"{self._root}/{_WORK}/{name}")
        return [f"{_WORK}/{key}" for key in keys]

    def hand_to(self, key: str, names: Iterable[str]) -> None:
        """Make way for the plan of `key`, which may write the files `names`."""
        mark = self._mark()
        self._remove(["summary.json"])
        if mark["plan"] != key:
            self._set(None, mark["files"])
            self._remove(mark["files"])
            remove_tree(self._files, f"{self._root}/plan.zarr")
        self._set(key, names)

    def finish(self) -> None:
        mark = self._mark()
        self._set(mark["plan"], filter(self.has, mark["files"]))
        remove_tree(self._files, f"{self._root}/{_WORK}")

    @contextmanager
    def held(self) -> Iterator["Claim"]:
        """Refuse a folder that is busy or not a run's. Bad input leaves no new folder behind."""
        new = not self._files.exists(self._root)
        self._refuse_foreign()
        with ExitStack() as locks:
            try:
                self._lock(locks)
                if not self.has(_MARK):
                    self._set(None, [])
            except PermissionError:
                raise InputError(f"{self.url} cannot be written to. Give another --out.") from None
            except (NotADirectoryError, FileExistsError):
                raise InputError(
                    f"{self.url} lies inside a file, or is a broken link. Give another --out."
                ) from None
            try:
                yield self
            except InputError:
                if new and self._listing("") == {_MARK}:
                    remove_tree(self._files, self._root)
                raise

    def _refuse_foreign(self) -> None:
        if self._files.isfile(self._root):
            raise InputError(f"{self.url} is a file. Give a new or empty folder as --out.")
        others = sorted(n for n in self._listing("") - _LITTER if not n.endswith(".partial"))
        if others and not self.has(_MARK) and not self.model_key("model"):
            raise InputError(
                f"{self.url} is not a geonudge run, and holds {others[0]!r}, so it is left as it "
                "is. Give a new or empty folder as --out."
            )

    def _lock(self, locks: ExitStack) -> None:
        busy = InputError(f"Another run is writing to {self.url}. Wait, or give another --out.")
        digest = hashlib.sha256(self._address.encode()).hexdigest()[:24]
        if self.local:
            Path(self._root).mkdir(parents=True, exist_ok=True)
        path = Path(self._root, _LOCK) if self.local else Path(tempfile.gettempdir(), digest)
        try:
            locks.enter_context(FileLock(path, timeout=0))
        except Timeout:
            raise busy from None
        if not self.local:
            lease = self._json(_LOCK)
            if lease and lease["host"] != _host() and time.time() < lease["until"]:
                raise busy
            locks.enter_context(self._leased())

    @contextmanager
    def _leased(self) -> Iterator[None]:
        """Object storage has no locks, so other machines are told by a file that is renewed."""
        done = threading.Event()

        def renew() -> None:
            self._put(_LOCK, {"host": _host(), "until": time.time() + 6 * _RENEWAL_S})

        def keep_renewing() -> None:
            while not done.wait(_RENEWAL_S):
                renew()

        renew()
        keeper = threading.Thread(target=keep_renewing, daemon=True)
        keeper.start()
        try:
            yield
        finally:
            done.set()
            keeper.join()
            self._remove([_LOCK])

    def _mark(self) -> dict[str, Any]:
        return {"plan": None, "files": []} | self._json(_MARK)

    def _set(self, key: str | None, names: Iterable[str]) -> None:
        self._put(_MARK, {"plan": key, "files": list(names)})

    def _put(self, name: str, content: dict[str, Any]) -> None:
        put(self._files, f"{self._root}/{name}", json.dumps(content).encode())

    def _json(self, name: str) -> dict[str, Any]:
        try:
            content = json.loads(self._files.cat_file(f"{self._root}/{name}"))
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return {}
        return content if isinstance(content, dict) else {}

    def _listing(self, name: str) -> set[str]:
        path = f"{self._root}/{name}".rstrip("/")
        self._files.invalidate_cache()
        entries = self._files.ls(path, detail=False) if self._files.isdir(path) else []
        return {entry.rstrip("/").rpartition("/")[2] for entry in entries} - {_LOCK}

    def _remove(self, names: Iterable[str]) -> None:
        # Names come from a file in the folder, and must not reach outside it.
        for name in filter(self.has, (Path(name).name for name in names)):
            self._files.rm_file(f"{self._root}/{name}")


def _host() -> str:
    return hashlib.sha256(socket.gethostname().encode()).hexdigest()[:16]
