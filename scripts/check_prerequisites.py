"""Says what to install if this Python cannot build Hypercell. Both `make` and setup.py run it.

It needs only the standard library, and its syntax must stay readable by a Python that is too old.
"""

import importlib.util
import os
import shlex
import shutil
import sys
import sysconfig

OLDEST_PYTHON = (3, 11)


def missing(needs_venv):
    """Yield a description of each thing that is missing, with the way to get it."""
    python = "python" + sysconfig.get_python_version()
    if sys.version_info < OLDEST_PYTHON:
        yield f"Python 3.11 or later, but this is {python}. Install one, and name it: make PYTHON=python3.11"
        return
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")[0]
    if not shutil.which(compiler):
        yield (
            f"a C compiler, but '{compiler}' was not found. Set CC to another, or install one:\n"
            "    Debian, Ubuntu: sudo apt-get install build-essential\n"
            "    Fedora:         sudo dnf install gcc\n"
            "    macOS:          xcode-select --install"
        )
    if not os.path.exists(os.path.join(sysconfig.get_path("include"), "Python.h")):
        yield (
            "Python's C headers. Install them:\n"
            f"    Debian, Ubuntu: sudo apt-get install {python}-dev\n"
            f"    Fedora:         sudo dnf install {python}-devel"
        )
    if needs_venv and not all(map(importlib.util.find_spec, ["venv", "ensurepip"])):
        yield f"Python's venv module. Install it:\n    Debian, Ubuntu: sudo apt-get install {python}-venv"


if __name__ == "__main__":
    sys.exit("\n".join("Hypercell needs " + thing for thing in missing("--venv" in sys.argv)) or None)
