"""A torch device that computes on the CPU, and is as strict as a GPU about where arrays live.

Its tensors cannot be mixed with CPU tensors or read as NumPy arrays. Registering it changes torch
for good, so it is used only in a process of its own.
"""

from collections import Counter

import torch
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

DEVICE = "simulated"
CALLS = Counter()
aten = torch.ops.aten
_CROSSING = {aten.copy_, aten._to_copy}
_INDEXING = {aten.index, aten.index_put_, aten.index_put, aten._index_put_impl_}


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        shape = {"strides": inner.stride(), "storage_offset": inner.storage_offset()}
        made = cls._make_wrapper_subclass(
            cls, inner.shape, dtype=inner.dtype, device=f"{DEVICE}:0", **shape
        )
        made.inner = inner
        return made

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), operator.overloadpacket
        CALLS[name.__name__] += 1
        # As on a GPU, a lone number and a list of positions may come from the CPU.
        given = tree_leaves((args[0], args[2:]) if name in _INDEXING else (args, kwargs))
        if name not in _CROSSING and any(type(x) is torch.Tensor and x.ndim for x in given):
            raise RuntimeError(f"{operator} mixes tensors of two devices")
        leaves = (kwargs.get("device") or torch.device(DEVICE)).type == "cpu"
        if "device" in kwargs:
            kwargs["device"] = torch.device("cpu")
        inner_args, inner_kwargs = tree_map_only(Remote, lambda x: x.inner, (args, kwargs))
        result = operator(*inner_args, **inner_kwargs)
        if name.__name__.endswith("_"):
            return args[0]
        if "out" in kwargs:
            return kwargs["out"]
        return result if leaves else tree_map_only(torch.Tensor, Remote, result)


def register():
    _setup_privateuseone_for_python_backend(DEVICE)

    @torch.library.impl("aten::empty.memory_format", "PrivateUse1")
    def empty(size, dtype=None, **_):
        return Remote(torch.empty(size, dtype=dtype))

    @torch.library.impl("aten::empty_strided", "PrivateUse1")
    def empty_strided(size, stride, dtype=None, **_):
        return Remote(torch.empty_strided(size, stride, dtype=dtype))
