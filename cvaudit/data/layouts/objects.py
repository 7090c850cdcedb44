"""Samples that Python code provides: tensors, arrays, torch datasets and loaders."""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import DataLoader, IterableDataset, SequentialSampler, Subset, TensorDataset

from cvaudit.data.arrays import Arrays, Stored, Unreadable, View, held
from cvaudit.data.formats.tensors import as_numpy
from cvaudit.data.spool import Spool
from cvaudit.errors import InputError
from cvaudit.usercode import blaming, import_named


def named_object(spec: Path) -> Any:
    """What FILE.py:NAME stands for or, if that is a class or a function, returns."""
    with _seeded():
        source, _ = import_named(str(spec), "--data")
        with blaming(str(spec), "calling it without arguments"):
            return source() if isinstance(source, type) or (callable(source) and not _has_items(source)) else source


def is_shuffled(source: Any) -> bool:
    if not isinstance(source, DataLoader) or isinstance(source.dataset, IterableDataset):
        return False
    return not isinstance(getattr(source.batch_sampler, "sampler", source.sampler), SequentialSampler)


def arrays_of(source: Any, where: Path) -> Arrays:
    """The samples are `x` and the labels `y`, unless they come in dictionaries with names of their own."""
    if type(source) is TensorDataset:
        source = source.tensors[:2]
    if _is_array(source):
        return {"x": _in_place(source)}
    is_tuple = isinstance(source, tuple) or (isinstance(source, list) and len(source) == 2 and not _are_alike(source))
    if isinstance(source, Mapping) or (is_tuple and source and _is_array(source[0])):
        return {key: _in_place(value) for key, value in _fields(source).items() if np.ndim(value)}
    if not _has_items(source):
        raise InputError(f"{where}: it is a {type(source).__name__}. Give a complex tensor, a Dataset or a DataLoader.")
    if isinstance(source, DataLoader) and source.drop_last:  # that is for training, and would lose samples here
        order = None if isinstance(source.dataset, IterableDataset) else source.sampler
        source = DataLoader(
            source.dataset, source.batch_size, sampler=order, collate_fn=source.collate_fn, generator=source.generator
        )
    with _seeded(getattr(source, "generator", None)), blaming(str(where), "reading its samples"):
        return {**_class_names(source), **_collected(_batches(source), where)}


def _class_names(source: Any) -> Arrays:
    """As torchvision's datasets keep them, even within a `Subset` or a `DataLoader`."""
    names = getattr(source, "classes", None)
    if isinstance(names, list | tuple) and names and all(isinstance(name, str) for name in names):
        return {"classes": np.array(names)}
    return _class_names(source.dataset) if isinstance(source, Subset | DataLoader) else {}


def _is_array(value: Any) -> bool:
    return isinstance(value, torch.Tensor | np.ndarray)


def _are_alike(pair: list[Any]) -> bool:
    return all(map(_is_array, pair)) and pair[0].shape == pair[1].shape


def _has_items(source: Any) -> bool:
    return not isinstance(source, str) and (isinstance(source, Iterable) or hasattr(source, "__getitem__"))


def _in_place(value: Any) -> Stored:
    """A tensor on another device, or one that NumPy cannot share, is converted a few rows at a time."""
    if isinstance(value, torch.Tensor) and value.ndim:
        return View(tuple(value.shape), as_numpy(value[:0]).dtype, lambda index: held(as_numpy(value[index])))
    return held(np.atleast_1d(value))


def _fields(item: Any) -> dict[str, Any]:
    if isinstance(item, Mapping):
        return {str(key): value for key, value in item.items() if not isinstance(value, Mapping | None)}
    return dict(zip("xy", item, strict=False)) if isinstance(item, tuple | list) else {"x": item}


def _batches(source: Any) -> Iterator[dict[str, NDArray[Any]]]:
    is_indexed = (
        hasattr(source, "__getitem__") and hasattr(source, "__len__") and not isinstance(source, IterableDataset)
    )
    is_batched = isinstance(source, DataLoader) and source.batch_sampler is not None
    for item in map(source.__getitem__, range(len(source))) if is_indexed else source:
        yield {key: as_numpy(value) if is_batched else as_numpy(value)[None] for key, value in _fields(item).items()}


def _collected(batches: Iterable[dict[str, NDArray[Any]]], where: Path) -> Arrays:
    """One pass, which also settles whatever the source draws at random. Samples go to disk, and labels stay."""
    spools: dict[str, Spool] = defaultdict(Spool)
    columns: dict[str, list[Any]] = defaultdict(list)
    first: dict[str, NDArray[Any]] = {}
    ragged: dict[str, Stored] = {}
    count = 0
    for batch in batches:
        first = first or batch
        for key, model in first.items():
            values = batch[key]
            is_column = model.dtype.kind != "c" and model.ndim < 3
            if values.shape[1:] != model.shape[1:] or (values.dtype.kind != model.dtype.kind and not is_column):
                reason = (
                    f"{where}: '{key}' of sample {count} is {values.dtype}, shaped {values.shape[1:]}, but that of "
                    f"sample 0 is {model.dtype}, shaped {model.shape[1:]}. Samples need one shape and type."
                )
                if model.size == max(field.size for field in first.values()):
                    raise InputError(reason)
                ragged.setdefault(key, Unreadable((1,), np.dtype(object), reason))  # such as boxes or tags
            elif is_column:
                columns[key] += values.tolist()
            else:
                spools[key].append(values.astype(model.dtype, copy=False))
        count += len(next(iter(batch.values())))
    if not count:
        raise InputError(f"{where}: it yields no samples, so there is nothing to audit.")
    arrays: dict[str, Stored] = {key: np.array(values) for key, values in columns.items()}
    for key in spools.keys() - ragged.keys():
        arrays[key] = spools[key].array(0, (count, *first[key].shape[1:]), first[key].dtype)
    return {key: (arrays | ragged)[key] for key in first}


@contextmanager
def _seeded(own: Any = None) -> Iterator[None]:
    """Every process gets the same samples in the same order, and the caller's generators are left as found."""
    generators = [torch.default_generator, *([own] if isinstance(own, torch.Generator) else [])]
    of_python, of_numpy, of_torch = random.getstate(), np.random.get_state(), [g.get_state() for g in generators]
    random.seed(0)
    np.random.seed(0)
    for generator in generators:
        generator.manual_seed(0)
    try:
        yield
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)
        for generator, state in zip(generators, of_torch, strict=True):
            generator.set_state(state)
