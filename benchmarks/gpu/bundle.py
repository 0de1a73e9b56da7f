"""Builds build/gpu: all that `make gpu-check` needs beside this clone, on a machine with no network.

That machine must have NumPy, Pillow, CuPy and Triton, and PyTorch for the race.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

import seeds
from inputs import SHAPES

from pdrt.files.locate import find_program, find_weights
from pdrt.formats import load_program

ROOT = Path(__file__).resolve().parents[2]
BUNDLE = ROOT / "build" / "gpu"
LIMIT, SPARE = 64 << 20, 2 << 20
"""With the clone's files."""
PACKAGES = ["platformdirs", "pluggy", "protobuf", "pyyaml", "threadpoolctl", "tqdm", "xxhash", "pytest", "pytest-xdist"]


def install_packages(python_version, machine):
    """Of pdrt only the metadata stays, for its entry points. The code is the clone's, so edits need no new bundle."""
    site = BUNDLE / "site"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", site]
    platforms = [f"--platform=manylinux{tag}_{machine}" for tag in ("2014", "_2_28")]
    subprocess.run(
        [*pip, "--only-binary=:all:", f"--python-version={python_version}", *platforms, *PACKAGES], check=True
    )
    shutil.rmtree(site / "bin")
    subprocess.run([*pip, "--no-deps", ROOT], check=True)
    for folder in "bin", "pdrt", "pdrt_backends":
        shutil.rmtree(site / folder)


def bytes_that_travel():
    listed = subprocess.check_output(["git", "ls-files", "-coz", "--exclude-standard"], cwd=ROOT, text=True)
    files = [*(ROOT / name for name in listed.split("\0")), *BUNDLE.rglob("*")]
    return sum(each.stat().st_size for each in files if each.is_file())


def add_models(folders):
    """The largest tensors of all the models are left out, until the rest fits."""
    found = {}
    for folder in folders:
        program, target = find_program(folder), BUNDLE / "models" / folder.name
        (params,) = find_weights(program, None, ())
        target.mkdir(parents=True)
        for file in program, params:
            shutil.copyfile(file, target / file.name)
        weights = (each.constant for each in load_program(program, params).weights.values())
        found[target, params.name] = [each for each in weights if each is not None and each.dtype == "float32"]
    excess, largest_kept = bytes_that_travel() + SPARE - LIMIT, float("inf")
    for size in sorted((each.nbytes for tensors in found.values() for each in tensors), reverse=True):
        if excess > 0:
            excess, largest_kept = excess - size, size - 1
    for (target, params), tensors in found.items():
        seeds.thin(target, params, [each for each in tensors if each.nbytes > largest_kept])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, help=f"has a folder for any of {', '.join(SHAPES)}")
    parser.add_argument("--python-version", default="3.12", help="of the GPU machine (default: 3.12)")
    parser.add_argument("--machine", default="x86_64", help="its processor (default: x86_64)")
    args = parser.parse_args()
    folders = [args.models / name for name in SHAPES if (args.models / name).is_dir()] if args.models else []
    shutil.rmtree(BUNDLE, ignore_errors=True)
    install_packages(args.python_version, args.machine)
    add_models(folders)
    total = bytes_that_travel()
    print(f"{BUNDLE} has {len(folders)} of {len(SHAPES)} models. With the clone it takes {total / 2**20:.1f} MiB.")
    return total >= LIMIT


if __name__ == "__main__":
    sys.exit(main())
