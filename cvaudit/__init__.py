"""How easily is a classifier on complex-valued data fooled?

The names in `__all__` are the Python API. Every module is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cvaudit.api.attack import Attack
    from cvaudit.api.audit import audit
    from cvaudit.api.report import Report
    from cvaudit.errors import InputError

__version__ = "0.2.0"
__all__ = ["Attack", "InputError", "Report", "audit"]

_HOMES = {"Attack": "api.attack", "InputError": "errors", "Report": "api.report", "audit": "api.audit"}


def __getattr__(name: str) -> object:
    """Importing on first use keeps torch out of `cvaudit --help`."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
