#!/usr/bin/env bash
# Installs the wheel, and the last commit by its git URL, outside the checkout, and runs a model with each.
# Then freezes a program with PyInstaller, and runs that. PYTHON chooses the interpreter.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp -r "$checkout/examples/digits" .
export PDRT_CACHE_DIR=$scratch/kernels

fail() { echo "$1" >&2 && exit 1; }
run_model() {
    env/bin/pdrt run digits digits/seven.png >printed
    grep -m1 -owE 'zero|one|two|three|four|five|six|seven|eight|nine' <(grep -v seven.png printed) | grep -qx seven ||
        fail "The model did not see a seven: $(cat printed)"
}

"${PYTHON:-python3}" -m venv --without-pip env # so that its size is that of pdrt and its dependencies
pip() { "${PYTHON:-python3}" -m pip --python env/bin/python "$@"; }
pip wheel --quiet --no-deps "$checkout"
wheel=$(echo pdrt-*-py3-none-any.whl)
wheel_kb=$(du -k --apparent-size "$wheel" | cut -f1)
((wheel_kb * 1024 < 2000000)) || fail "The wheel takes $wheel_kb KiB, which is over 2 MB."
env/bin/python -m zipfile -l "$wheel" >listed
for file in pdrt/py.typed pdrt_backends/py.typed framework.binpb; do
    grep -q "$file" listed || fail "The wheel lacks $file."
done

pip install --quiet --only-binary :all: "./$wheel"
run_model
environment_mb=$(du -s --block-size=MB env | tr -dc 0-9)
((environment_mb < 300)) || fail "The environment takes $environment_mb MB, which is over 300."

pip install --quiet --no-deps --force-reinstall "git+file://$checkout"
run_model

pip install --quiet pyinstaller
cat >app.py <<'END'
import numpy as np
import pdrt

model = pdrt.load("digits")
print(model.engine.is_cached, *(each.shape for each in model(np.zeros((1, 3, 16, 16), np.float32)).values()))
END
env/bin/pyinstaller --log-level ERROR app.py
for start in cold warm; do
    [[ $(PDRT_CACHE_DIR=$scratch/frozen dist/app/app) == "True (1, 10)" ]] || fail "The frozen program fails when $start."
done
echo "$(env/bin/python -V): the wheel ($wheel_kb KiB), the git URL and PyInstaller work; the environment takes $environment_mb MB."
