"""Finds the arrays inside the objects of well-known libraries, without importing those."""

from __future__ import annotations

import gc
from collections.abc import Callable
from functools import partial
from typing import Any

from .attributes import attributes_of
from .claims import Claim, claim_field, claim_path, claim_text

# Each item has a suffix for the owner's name, the part itself, and whether it is only ever read.
Parts = list[tuple[str, Any, bool]]
FindParts = Callable[[Any], Parts]

_MODULE_TABLES = ("_parameters", "_buffers", "_modules")


def attribute_parts(thing: Any) -> Parts:
    return [(f".{name}", part, False) for name, part in attributes_of(thing).items()]


def _mask(array: Any) -> Parts:
    return [(".mask", attributes_of(array).get("_mask"), False)]


def _xarray_variable(variable: Any) -> Parts:
    return [("", variable._data, False)]  # `data` would load it from its file.


def _xarray_array(array: Any) -> Parts:
    coordinates = [(f".{name}", one, True) for name, one in array.coords.variables.items()]
    return [("", array.variable, False), *coordinates]


def _xarray_dataset(dataset: Any) -> Parts:
    coordinates = set(dataset.coords)
    return [(f".{name}", one, name in coordinates) for name, one in dataset.variables.items()]


def _gradient(tensor: Any) -> Parts:
    return [(".grad", tensor.grad, False)] if tensor.is_leaf else []


def _torch_module(module: Any) -> Parts:
    """Leave out a module's many tables of hooks, which would use up the limit of a walk."""
    own = attributes_of(module)
    for table in _MODULE_TABLES:
        own |= own.pop(table, {})
    own.pop("_non_persistent_buffers_set", None)
    return [
        (f".{name}", part, False)
        for name, part in own.items()
        if not (name.startswith("_") and "hook" in name)
    ]


def _bound_object(method: Any) -> Parts:
    return [("", method.__self__, False)]


def _bound_arguments(call: partial[Any]) -> Parts:
    parts = [(f".args[{place}]", one, False) for place, one in enumerate(call.args)]
    parts += [(f".{name}", one, False) for name, one in call.keywords.items()]
    return [("", call.func, False), *parts]


def _viewed_mapping(view: Any) -> Parts:
    return [("", mapping, False) for mapping in gc.get_referents(view)]


def _no_parts(thing: Any) -> Parts:
    return []


def _claim_h5py_group(group: Any) -> Claim:
    return claim_path(group.file.filename)


def _claim_h5py_dataset(dataset: Any) -> Claim:
    return claim_field(claim_path(dataset.file.filename), str(dataset.name))


def _claim_zarr_array(array: Any) -> Claim:
    store = array.store
    folder = getattr(store, "root", None) or getattr(store, "path", None)
    is_local = folder is not None and not hasattr(store, "fs")
    return claim_path(f"{folder}/{array.path}") if is_local else claim_text(f"{store}/{array.path}")


def may_be_sorted_by_reading(matrix: Any, is_being_written: bool) -> bool:
    """Say whether merely reading a SciPy sparse matrix may change it.

    SciPy brings a matrix into canonical form, in place, whenever an operation needs that form.
    """
    if is_being_written and matrix.format in ("csr", "csc", "bsr"):
        # If asked, SciPy would scan the indices while they change, and remember its answer.
        return not attributes_of(matrix).get("_has_canonical_format", False)
    return not getattr(matrix, "has_canonical_format", True)


# In these tables, a class is identified by its package and its name.
VIEWS = [("builtins", name) for name in ("mappingproxy", "dict_keys", "dict_values", "dict_items")]
PARTS: dict[tuple[str, str], FindParts] = {
    **dict.fromkeys(VIEWS, _viewed_mapping),
    ("builtins", "method"): _bound_object,
    ("builtins", "builtin_function_or_method"): _bound_object,
    ("builtins", "method-wrapper"): _bound_object,
    ("functools", "partial"): _bound_arguments,
    ("numpy", "MaskedArray"): _mask,
    ("scipy", "_spbase"): attribute_parts,
    ("xarray", "Variable"): _xarray_variable,
    ("xarray", "DataArray"): _xarray_array,
    ("xarray", "Dataset"): _xarray_dataset,
    ("torch", "Tensor"): _gradient,
    ("torch", "Module"): _torch_module,
    ("torch", "Optimizer"): attribute_parts,
    ("h5py", "Group"): _no_parts,
    ("h5py", "Dataset"): _no_parts,
    ("zarr", "Array"): _no_parts,
}
# These are claimed by where their data is stored, in place of their identity.
PLACES: dict[tuple[str, str], Callable[[Any], Claim]] = {
    ("h5py", "Group"): _claim_h5py_group,
    ("h5py", "Dataset"): _claim_h5py_dataset,
    ("zarr", "Array"): _claim_zarr_array,
}
SPARSE_MATRIX, TORCH_MODULE = ("scipy", "_spbase"), ("torch", "Module")
