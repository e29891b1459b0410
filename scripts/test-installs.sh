#!/usr/bin/env bash
# Usage: [PYTHON=.venv/bin/python] test-installs.sh
# A wheel, an sdist and a git URL each give a working board install, outside the checkout.
set -euo pipefail
project=$(realpath "$(dirname "$0")/..")
host=$(realpath --no-symlinks "$(command -v "${PYTHON:-python3}")")
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"

"$host" -m build --outdir dist "$project" >build.log 2>&1 || { cat build.log; exit 1; }
"$host" -m lasear simulate data.pulses --specimens 2 --holes 1 --pulses 5 >/dev/null
"$host" -m lasear train data.pulses --out run --max-epochs 1 >/dev/null 2>&1
"$host" -m lasear export run --out model.lasear >/dev/null 2>&1
"$host" -m lasear classify model.lasear data.pulses >expected.txt

"$host" -m venv board
for source in dist/*.whl dist/*.tar.gz "git+file://$project"; do
    board/bin/pip uninstall -qy lasear 2>/dev/null
    board/bin/pip install -q "$source"
    board/bin/lasear --help >/dev/null
    board/bin/lasear classify model.lasear data.pulses | cmp - expected.txt
    echo "installs and classifies: $source"
done

if board/bin/pip list | grep -iE '^(torch|scipy|onnx|matplotlib)'; then exit 1; fi
{ board/bin/lasear train data.pulses --out other 2>&1 || true; } | grep -F '.[host]'
