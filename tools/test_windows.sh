#!/usr/bin/env bash
# Runs the demo, and the tests of what differs on Windows, on a Windows Python under wine.
#   test_windows.sh [PYTEST_ARGUMENT ...]
# Needs wine, and micromamba, which fetches that Python from conda-forge into a cache folder.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-.venv/bin/python}
home=${XDG_CACHE_HOME:-$HOME/.cache}/pdrt-tests/windows
packages=$home/python/Lib/site-packages

if [[ ! -e $packages ]]; then
    micromamba create --quiet --yes --prefix "$home/python" --platform win-64 --channel conda-forge python=3.11
    rm -rf "$home/python/lib" # It would hide Lib.
fi
if ! cmp -s pyproject.toml "$home/installed.toml"; then
    "$python" -m pip install --quiet --upgrade --no-compile --target "$packages" --platform win_amd64 \
        --python-version 3.11 --only-binary :all: . pytest colorama
    rm -r "$packages"/{pdrt,pdrt_backends} # The metadata stays, for the entry points.
    cp pyproject.toml "$home/installed.toml"
fi
echo "Z:$PWD/src" >"$packages/pdrt.pth"

# Python's own ucrtbase has functions that NumPy needs and wine's lacks.
export WINEPREFIX=$home/prefix WINEDEBUG=-all WINEDLLOVERRIDES="mscoree=;mshtml=;ucrtbase=n,b;winedbg.exe=d"
export PDRT_CACHE_DIR=Z:$home/cache PYTHONPYCACHEPREFIX=Z:$home/bytecode PDRT_TEST_SEEDS=${PDRT_TEST_SEEDS:-1}
unset PYTHONDONTWRITEBYTECODE
trap 'wineserver --kill || true' EXIT
windows() { wine "$home/python/python.exe" "$@" </dev/null 2>&1 | cat; }

windows -m pdrt run 'examples\digits' 'examples\digits\seven.png' | tee /dev/stderr | grep -q '^ *seven '
(($#)) || set -- tests/cpu tests/runtime tests/formats/test_layouts.py tests/cli/test_run.py tests/compat \
    tests/inference/test_predictor.py tests/inference/test_threads.py
windows -m pytest -q -o "cache_dir=Z:$home/pytest" "$@"
