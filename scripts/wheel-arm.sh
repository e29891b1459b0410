#!/bin/sh
# Usage: [PYTHON=.venv/bin/python] wheel-arm.sh [FOLDER=dist]
# Cross-builds the aarch64 wheel, which serves Python 3.10 onward, so that a board needs no compiler.
# Needs Debian with gcc-aarch64-linux-gnu and libc6-dev-arm64-cross, and `build` in PYTHON.
set -eu
project=$(realpath "$(dirname "$0")/..")
root=${LASEAR_ARM_ROOT:-${XDG_CACHE_HOME:-$HOME/.cache}/lasear/arm64}
if ! command -v aarch64-linux-gnu-gcc >/dev/null; then
    echo "No cross compiler: apt install gcc-aarch64-linux-gnu libc6-dev-arm64-cross" >&2
    exit 1
fi
"$project/scripts/arm64-root.sh" "$root" python3 libpython3-dev libstdc++6

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
# Built from an sdist, so that no object file of this machine's own build can slip in. CFLAGS
# replaces this Python's flags, which may be for x86 only; -idirafter finds the arm64 pyconfig.h.
CC=aarch64-linux-gnu-gcc \
    LDSHARED="aarch64-linux-gnu-gcc -shared" \
    CFLAGS="-DNDEBUG -march=armv8-a -I$(echo "$root"/usr/include/python3.*) -idirafter $root/usr/include" \
    "${PYTHON:-python3}" -m build --outdir "$work" "$project" \
    -C--build-option=--plat-name=linux_aarch64
mkdir -p "${1:-$project/dist}"
mv -v "$work"/*-abi3-linux_aarch64.whl "${1:-$project/dist}"
