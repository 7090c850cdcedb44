"""Reading what `torch.save` wrote, without running anything in it.

`torch.load(weights_only=True)` refuses a whole file over one NumPy scalar, or over its pickle protocol. So the pickle
is read here with an inert stand-in for every name in it. Tensors and arrays are then made from their stand-ins, by the
functions that PyTorch's safe loader allows and a few of our own. Nothing that the file names is ever imported.
"""

import pickle
from collections import OrderedDict
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch._weights_only_unpickler import _get_allowed_globals

from cvaudit.errors import InputError, describe

_ZIP_MAGIC = b"PK\x03\x04"
_OLD_MAGIC = torch.serialization.MAGIC_NUMBER.to_bytes(10, "little")
_PROGRAMS = {"constants.pkl": "TorchScript", "archive_format": "torch.export"}
_DATA_FUNCTIONS = (
    *("numpy.", "torch.", "pandas.", "collections.", "datetime.", "pytz.", "copyreg.", "copy_reg.", "functools."),
    *(f"builtins.{name}" for name in ("getattr", "frozenset", "range", "xrange", "slice", "object", "type")),
    *("re._compile", "_operator.getitem", "array.", "dill."),
)
"""What ordinary values are pickled with. None is called; a file that asks for any other function is no mere data."""


class RunsCode(InputError):
    """The file is of no use unless code in it is run."""


class Sealed:
    """An object that was not made, with what the file gives to make it from."""

    name: ClassVar[str]
    """Of its class, or of the function that returns it, with the module."""
    dtype = torch.uint8
    """What PyTorch asks of the stand-in for an untyped storage."""
    args: tuple[Any, ...]
    state: Any
    entries: dict[Any, Any]

    def __new__(cls, *args: Any, **_: Any) -> Self:
        self = super().__new__(cls)
        self.args, self.state, self.entries = args, None, {}
        return self

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value

    def extend(self, items: list[Any]) -> None:
        self.args += (items,)

    def __call__(self, *args: Any) -> "Sealed":
        return _stand_in("a method")(*args)

    def __repr__(self) -> str:
        return f"<{self.name}>"


def load_pickled(path: Path, mmap: bool = False) -> Any:
    """Tensors (on the CPU), NumPy values and containers come as they were saved, and any other object as `Sealed`.

    With `mmap`, tensors stay in the file until they are used, where its format allows that.
    """
    try:
        if kind := program_kind(path):
            raise RunsCode(f"it is a {kind} program")
        # `torch.load` itself would hand some files on to loaders that do run code.
        if _is_zip(path):
            mapped = torch.UntypedStorage.from_file(str(path), False, path.stat().st_size) if mmap else None
            return torch.serialization._load(_archive(path), "cpu", _PICKLE, overall_storage=mapped)
        return unpickled(path.read_bytes())
    except RunsCode as error:
        raise RunsCode(f"{path}: loading this could run code, since {error}.") from error
    except Exception as error:
        raise InputError(f"{path}: cannot read the file ({describe(error)}). Is it damaged or cut short?") from error


def program_kind(path: Path) -> str | None:
    """ "TorchScript" or "torch.export", if the file is one of those."""
    records = _archive(path).get_all_records() if _is_zip(path) else []
    return next((kind for record, kind in _PROGRAMS.items() if record in records), None)


def is_from_torch_save(path: Path) -> bool:
    """Going by its first bytes, which any other ZIP archive shares."""
    with path.open("rb") as file:
        return _OLD_MAGIC in file.read(32) or _is_zip(path)


def _is_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == _ZIP_MAGIC


def _archive(path: Path) -> Any:
    return torch._C.PyTorchFileReader(str(path))


def unpickled(content: bytes) -> Any:
    """The format from before PyTorch 1.6, or that of `pickle.dump`."""
    if _OLD_MAGIC in content[:32]:
        return torch.serialization._legacy_load(BytesIO(content), "cpu", _PICKLE)
    return _Unpickler(BytesIO(content), encoding="latin1").load()


def _stand_in(name: str) -> type[Sealed]:
    return type("Sealed", (Sealed,), {"name": name})


def _persistent(key: Any) -> Any:
    """The format from before PyTorch 1.6 also gives a module's class in this way."""
    return key[1] if key[0] == "module" else _stand_in("storage")(key)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[Sealed]:
        module = module.replace("__builtin__", "builtins").replace("numpy.core.", "numpy._core.")
        return _stand_in(f"{module}.{name}")

    def load(self) -> Any:
        # Storages wait too, so that the pickle's instructions never have a real object to work on.
        read_storage = getattr(self, "persistent_load", None)
        self.persistent_load = _persistent  # type: ignore[method-assign]
        storage = {"storage": read_storage}
        return _Maker(_get_allowed_globals() | _MAKERS | storage).make(super().load())


class _Maker:
    def __init__(self, makers: dict[str, Any]) -> None:
        self._makers = makers
        self._made: dict[int, tuple[Any, Any]] = {}
        """Holding on to each source keeps its id from being used again."""

    def make(self, value: Any) -> Any:
        if isinstance(value, type) and issubclass(value, Sealed):
            return self._makers.get(value.name, value)
        if not isinstance(value, Sealed | dict | list | tuple):
            return value
        if id(value) not in self._made:
            self._made[id(value)] = value, None  # what a value that contains itself finds there
            self._made[id(value)] = value, self._from_sealed(value) if isinstance(value, Sealed) else self._copy(value)
        return self._made[id(value)][1]

    def _copy(self, value: dict[Any, Any] | list[Any] | tuple[Any, ...]) -> Any:
        return dict(map(self.make, value.items())) if isinstance(value, dict) else type(value)(map(self.make, value))

    def _from_sealed(self, sealed: Sealed) -> Any:
        name, (args, state, entries) = sealed.name, map(self.make, (sealed.args, sealed.state, sealed.entries))
        if name == "collections.OrderedDict" or entries:
            mapping = OrderedDict(*args if name == "collections.OrderedDict" else ())
            mapping.update(entries)
            if isinstance(state, dict) and "_metadata" in state:  # a state dict's layer versions
                mapping._metadata = state["_metadata"]  # type: ignore[attr-defined]
            return mapping
        if name in _MAKERS_FROM_STATE:
            return _MAKERS_FROM_STATE[name](args, state)
        if name in self._makers:
            return self._makers[name](*args)
        is_function = name.rpartition(".")[2].lstrip("_")[:1].islower() and state is None
        if (is_function and not name.startswith(_DATA_FUNCTIONS)) or name.startswith("subprocess."):
            raise RunsCode(f"it calls {name!r:.80}")
        sealed.args, sealed.state = args, state
        return sealed


def _array(content: Any, dtype: np.dtype[Any], shape: tuple[int, ...], order: Any, axes: Any = None) -> NDArray[Any]:
    content = content.encode("latin1") if isinstance(content, str) else content  # as Python 2 wrote it
    flat = np.fromiter(content, object) if isinstance(content, list) else np.frombuffer(content, dtype)
    return flat.reshape(shape, order=order) if axes is None else flat.reshape(shape).transpose(axes)


_MAKERS: dict[str, Callable[..., Any]] = {
    "builtins.bytes": lambda: b"",
    "numpy._core.multiarray.scalar": lambda dtype, content: _array(content, dtype, (), "C")[()] if content else "",
    "numpy._core.numeric._frombuffer": _array,
    "torch._tensor._rebuild_from_type_v2": lambda make, subclass, args, attributes: make(*args),
    "torch.storage._load_from_bytes": unpickled,
}
_MAKERS_FROM_STATE: dict[str, Callable[[Any, Any], Any]] = {
    "numpy.dtype": lambda args, state: np.dtype(str(args[0])).newbyteorder(state[1]),
    "numpy._core.multiarray._reconstruct": lambda _, s: _array(s[4], s[2], s[1], "F" if s[3] else "C"),
}
_PICKLE = SimpleNamespace(Unpickler=_Unpickler, load=lambda file: _Unpickler(file).load())
