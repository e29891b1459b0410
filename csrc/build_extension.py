"""Builds `lasear._c` from this folder. Python's declarations are the public headers themselves."""

import re
from pathlib import Path

from cffi import FFI

FOLDER = Path("csrc")  # relative to the project's root, as setuptools wants it
HEADERS = sorted(FOLDER.glob("*.h"))
PUBLIC = [header for header in HEADERS if not header.read_text().startswith("/* Private")]

builder = FFI()
for header in PUBLIC:
    builder.cdef(re.sub(r"(?m)^#.*$", "", header.read_text()))
builder.set_source(
    "lasear._c",
    "\n".join(f'#include "{header.name}"' for header in PUBLIC),
    sources=[str(source) for source in sorted(FOLDER.glob("*.c"))],
    depends=[str(header) for header in HEADERS],
    extra_compile_args=["-iquote", str(FOLDER), "-O3", "-fno-math-errno", "-fno-wrapv", "-g0"],
    libraries=["m"],
)
