"""The libraries that are installed only on request."""

from importlib import import_module
from pathlib import Path
from typing import Any

from cvaudit.errors import InputError


def require_extra(module: str, extra: str, path: Path) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f"{path}: reading this needs {module}. Run: pip install 'cvaudit[{extra}]'") from error
