"""Importing what an option names in the user's own code."""

import os
import sys
import sysconfig
from contextlib import AbstractContextManager
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any
from zlib import crc32

from cvaudit.errors import InputError, blaming_user, suggest
from cvaudit.files import require_file, sha256_of


def import_named(spec: str, option: str) -> tuple[Any, ModuleType]:
    """What FILE.py:NAME or MODULE:NAME stands for, and the module that it is in. `option` is named in messages."""
    source, _, name = spec.rpartition(":")
    if not source or not name.isidentifier():
        raise InputError(f"{option}: expected FILE.py:NAME or MODULE:NAME, but it is '{spec}'.")
    module = import_source(source, option)
    if not hasattr(module, name):
        defined = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        raise InputError(f"{option}: {source} defines no '{name}'. {suggest(name, defined)}")
    return getattr(module, name), module


def import_source(source: str, option: str) -> ModuleType:
    """Import as Python itself would run it: a file can import its neighbours, a module the working folder."""
    is_file = source.endswith(".py")
    make_importable(Path.cwd())
    if is_file:
        require_file(Path(source), f"source for {option}")
        make_importable(Path(source).resolve().parent)
    with blaming(option, f"importing {source}"):
        return _import_file(Path(source).resolve()) if is_file else import_module(source)


def make_importable(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def source_sha256(module: ModuleType) -> str | None:
    file = getattr(module, "__file__", None)
    return sha256_of(Path(file)) if file else None


def imported_sources() -> dict[str, str]:
    """The hash of every imported file that is not part of Python, an installed package or cvaudit."""
    libraries = (sysconfig.get_path("stdlib") + os.sep, f"{Path(__file__).parent}{os.sep}")
    files = {getattr(module, "__dict__", {}).get("__file__") for module in [*sys.modules.values()]}
    own = (f for f in files if isinstance(f, str) and "-packages" not in f and not f.startswith(libraries))
    return {file: sha256_of(Path(file)) for file in sorted(own) if Path(file).is_absolute() and Path(file).is_file()}


def blaming(culprit: str, action: str) -> AbstractContextManager[None]:
    return blaming_user(f"{culprit}: {action} failed")


def _import_file(path: Path) -> ModuleType:
    # Its folder stands in as its package, so that `from .layers import ...` works too.
    package = ModuleType(f"cvaudit_user_{crc32(bytes(path.parent)):x}")
    package.__path__ = [str(path.parent)]
    sys.modules[package.__name__] = package
    spec = spec_from_file_location(f"{package.__name__}.{path.stem.replace('.', '_')}", path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
