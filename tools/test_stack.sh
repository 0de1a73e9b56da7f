#!/usr/bin/env bash
# Runs the tests on the oldest Python and dependencies that pyproject.toml allows, or on the newest that there are.
#   test_stack.sh oldest|newest [PYTEST_ARGUMENT ...]
# Needs micromamba, which fetches the Python from conda-forge into a cache folder.
set -euo pipefail
cd "$(dirname "$0")/.."
stack=$1
shift
home=${XDG_CACHE_HOME:-$HOME/.cache}/pdrt-tests/$stack

if [[ $stack == oldest ]]; then
    python=python=$(sed -nE 's/^requires-python = ">=(.*)"/\1/p' pyproject.toml)
    mapfile -t pins < <(sed -nE '/^dependencies/,/^]/s/^ *"([a-z]+)>=([0-9.]+).*/\1==\2/p' pyproject.toml)
else
    python=python pins=()
fi
[[ -x $home/bin/python ]] || micromamba create --quiet --yes --prefix "$home" --channel conda-forge "$python" pip
"$home/bin/python" -m pip install --quiet --upgrade --upgrade-strategy eager --editable '.[test]' "${pins[@]}"
"$home/bin/python" -V
"$home/bin/python" -m pip list --format freeze | grep -iE '^(llvmlite|numpy|pillow|protobuf)='
if ! compgen -G "$home/lib/libpython3.*.so" >/dev/null; then
    echo "SKIPPED: the C and C++ libraries, since this Python has no shared library to embed."
    set -- --ignore tests/capi/test_libraries.py "$@"
fi
"$home/bin/python" -m pytest -q -n auto "$@"
