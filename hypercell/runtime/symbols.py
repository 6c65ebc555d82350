"""Lets a kernel call a C library that is linked into another package's extension module."""

from __future__ import annotations

import ctypes
from types import ModuleType


def function_address(extension: ModuleType, name: str) -> int:
    """Raise AttributeError if the extension does not export the function."""
    address = ctypes.cast(ctypes.CDLL(extension.__file__)[name], ctypes.c_void_p).value
    assert address, "an exported function has an address"
    return address
