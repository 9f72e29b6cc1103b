"""Files that appear whole or not at all, on disk or on object storage."""

import shutil
import uuid
from pathlib import Path

import fsspec
from fsspec.implementations.local import LocalFileSystem


def put(files: fsspec.AbstractFileSystem, path: str, content: bytes) -> None:
    if not isinstance(files, LocalFileSystem):
        files.pipe_file(path, content)  # an object appears whole or not at all
        return
    draft = Path(path).with_name(f".{uuid.uuid4().hex}.partial")
    draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def remove_tree(files: fsspec.AbstractFileSystem, path: str) -> None:
    if not files.exists(path):
        return
    if isinstance(files, LocalFileSystem):
        shutil.rmtree(path)  # fsspec would read brackets in a path as a pattern
    else:
        files.rm(path, recursive=True)
