"""Builds the Cython kernels; everything else is declared in pyproject.toml."""

from Cython.Build import cythonize
from setuptools import Extension, setup

# The kernels work on raw pointers and check each length themselves.
DIRECTIVES = {"language_level": 3, "cdivision": True, "auto_pickle": False}
KERNELS = Extension("*", ["hypercell/kernels/*.pyx"], extra_compile_args=["-O2", "-g0"])

setup(ext_modules=cythonize([KERNELS], compiler_directives=DIRECTIVES, build_dir="build"))
