"""Telling the C library what to do with freed memory."""

import ctypes
import os
import platform
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """glibc returns large blocks to the system when they are freed, and every attack step then faults them back in.

    This holds for the whole process, so it is not for a library to ask.
    """
    if glibc := _glibc():
        glibc.mallopt(_M_MMAP_THRESHOLD, 2**25)
        glibc.mallopt(_M_TRIM_THRESHOLD, 2**29)
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # PyTorch then asks for huge pages


def return_freed_memory() -> None:
    """Python's own objects cannot use what tensors have left."""
    if glibc := _glibc():
        glibc.malloc_trim(0)


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if sys.platform == "linux" and platform.libc_ver()[0] == "glibc" else None
