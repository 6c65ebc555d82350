"""Finds the packages and builds their Cython kernels; everything else is declared in pyproject.toml."""

import gc
import os
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext

# The kernels work on raw pointers and check each length themselves.
DIRECTIVES = {"language_level": 3, "cdivision": True, "auto_pickle": False}
# For `make fuzz`, which builds into a folder of its own. Not optimising makes the build quick and keeps every access.
SANITIZED = ["-O0", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
# Cython's error handling makes small functions look too large to inline.
OPTIMISED = ["-O2", "-g0", "-fno-plt", "--param=max-inline-insns-single=200"]
# For the trials of the package in CI, which are not about speed.
QUICK = ["-O0", "-g0"]
FLAGS = {"": OPTIMISED, "sanitized": SANITIZED, "quick": QUICK}[os.environ.get("HYPERCELL_BUILD", "")]

# By name: the shared package, and the package in the folder of each service.
FOLDERS = {path.name: path.as_posix() for path in [Path("hypercell"), *sorted(Path().glob("*/hypercell_*/"))]}
ROOTS = [os.path.dirname(folder) or "." for folder in FOLDERS.values()]
PACKAGES = [*FOLDERS, *(f"{name}.{inner}" for name, folder in FOLDERS.items() for inner in find_packages(folder))]
KERNELS = [
    Extension(
        ".".join([name, *source.relative_to(folder).with_suffix("").parts]),
        [source.as_posix()],
        extra_compile_args=FLAGS,
    )
    for name, folder in FOLDERS.items()
    for source in sorted(Path(folder).rglob("*.pyx"))
]


class BuildKernels(build_ext):
    """Translates and compiles on every core. Asking for metadata or an sdist does neither."""

    def run(self):
        from Cython.Build import cythonize

        if subprocess.run([sys.executable, "scripts/check_prerequisites.py"]).returncode:
            sys.exit(1)
        self.parallel = self.parallel or os.cpu_count()
        gc.set_threshold(100_000)  # with the default, Cython spends a seventh of its time collecting
        translated = cythonize(
            KERNELS, compiler_directives=DIRECTIVES, include_path=ROOTS, build_dir="build", nthreads=self.parallel
        )
        sources = {kernel.name: kernel.sources for kernel in translated}
        for kernel in self.extensions:
            kernel.sources = sources[kernel.name]
        super().run()


if __name__ == "__main__":
    setup(packages=PACKAGES, package_dir=FOLDERS, ext_modules=KERNELS, cmdclass={"build_ext": BuildKernels})
