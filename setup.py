"""Adds the C extension to what pyproject.toml declares. One wheel serves Python 3.10 onward."""

from setuptools import setup

setup(
    cffi_modules=["csrc/build_extension.py:builder"],
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
