"""Dataclasses of arrays as JSON and safetensors, which run no code when they are read."""

import dataclasses
import json
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import safetensors.numpy
import torch

_PACKAGES = ("nuisance", "effects", "policy", "evidence", "maps")


def pack(value: Any) -> tuple[Any, bytes]:
    """A JSON tree that describes `value`, and its arrays.

    Fields with the metadata ``{"stored": False}`` are left out, and come back as their defaults.
    """
    arrays: dict[str, np.ndarray] = {}
    return _describe(value, arrays, {}), safetensors.numpy.save(arrays)


def unpack(tree: Any, content: bytes, device: str = "cpu") -> Any:
    """The value that `pack` described, with its tensors on `device`."""
    return _build(tree, safetensors.numpy.load(content), device)


# These two are no closures: one that calls itself would keep a tile's arrays until a collection.
def _describe(item: Any, arrays: dict[str, np.ndarray], names: dict[int, str]) -> Any:
    describe = partial(_describe, arrays=arrays, names=names)
    if isinstance(item, np.ndarray | torch.Tensor):
        name = names.setdefault(id(item), str(len(names)))
        if isinstance(item, torch.Tensor):
            arrays[name] = item.detach().cpu().contiguous().numpy()
            return {"tensor": name}
        arrays[name] = np.asarray(item, order="C")
        return {"array": name}
    if dataclasses.is_dataclass(item):
        kept = [f.name for f in dataclasses.fields(item) if f.metadata.get("stored", True)]
        home = type(item).__module__.removeprefix("geonudge.")
        fields = {name: describe(getattr(item, name)) for name in kept}
        return {"class": f"{home}.{type(item).__name__}", "fields": fields}
    if isinstance(item, dict):
        return {"dict": {key: describe(member) for key, member in item.items()}}
    if isinstance(item, tuple):
        return {"tuple": list(map(describe, item))}
    if isinstance(item, list):
        return list(map(describe, item))
    return item.item() if isinstance(item, np.generic) else item


def _build(node: Any, arrays: dict[str, np.ndarray], device: str) -> Any:
    build = partial(_build, arrays=arrays, device=device)
    match node:
        case {"array": name}:
            return arrays[name]
        case {"tensor": name}:
            return torch.tensor(arrays[name], device=device)
        case {"class": name, "fields": fields}:
            return _dataclass(name)(**{key: build(member) for key, member in fields.items()})
        case {"dict": members}:
            return {key: build(member) for key, member in members.items()}
        case {"tuple": members}:
            return tuple(map(build, members))
        case list():
            return list(map(build, node))
    return node


def to_bytes(value: Any) -> bytes:
    """`value` in one piece: a line of JSON, then the arrays."""
    tree, content = pack(value)
    return json.dumps(tree).encode() + b"\n" + content


def from_bytes(packed: bytes) -> Any:
    line, _, content = packed.partition(b"\n")
    return unpack(json.loads(line), content)


def _dataclass(name: str) -> Callable[..., Any]:
    """One of geonudge's own dataclasses; a file cannot name anything else."""
    module, _, label = name.rpartition(".")
    if module.partition(".")[0] in _PACKAGES:
        found = getattr(import_module(f"geonudge.{module}"), label)
        if dataclasses.is_dataclass(found) and found.__module__ == f"geonudge.{module}":
            return found  # type: ignore[return-value]
    raise ValueError(f"{name!r} is not a part of a model")
