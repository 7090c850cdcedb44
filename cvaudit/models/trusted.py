"""Loading what can run code: pickled modules, TorchScript and exported programs. Only for `--trust-checkpoint`."""

import pickle
import shlex
import warnings
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import torch

from cvaudit.errors import InputError
from cvaudit.models.exported import as_network
from cvaudit.models.resemblance import files_defining
from cvaudit.pickles import is_from_torch_save, program_kind
from cvaudit.usercode import blaming, make_importable


def load_trusted(path: Path, device: torch.device, code: ModuleType | None) -> Any:
    """`code` is the module that `--model` names. It stands in for any that a pickle cannot find."""
    kind = program_kind(path)
    with blaming(str(path), "loading it"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about PyTorch's plans for these formats
        if kind is None:
            return _unpickle(path, device, code)
        with path.open("rb") as file:  # given a path, `torch.export` minds its suffix
            if kind == "TorchScript":
                return torch.jit.load(file, map_location=device)
            return as_network(torch.export.load(file), device, str(path))


def _unpickle(path: Path, device: torch.device, code: ModuleType | None) -> Any:
    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if module == "__main__" and hasattr(code, name):
                return getattr(code, name)
            try:
                return super().find_class(module, name)
            except (ImportError, AttributeError) as error:
                if hasattr(code, name):
                    return getattr(code, name)
                raise InputError(_not_found(path, module, name, error)) from error

    make_importable(Path.cwd())
    make_importable(path.resolve().parent)
    if is_from_torch_save(path):
        module = SimpleNamespace(__name__="pickle", Unpickler=Unpickler, load=pickle.load)
        return torch.load(path, device, module, weights_only=False)
    with path.open("rb") as file:
        return Unpickler(file).load()


def _not_found(path: Path, module: str, name: str, error: Exception) -> str:
    where = "the script that saved it" if module == "__main__" else f"the module {module!r} ({error})"
    file = next(iter(files_defining(name, path)), "FILE.py")
    install = "" if module == "__main__" else "Install that, or put it beside the checkpoint. Or "
    say = f"{install}{'say' if install else 'Say'} which file defines it: --model {shlex.quote(f'{file}:{name}')}."
    return f"{path}: a pickled module holds no code, and this one needs {name!r} from {where}. {say}"
