"""Build Paddle's C and C++ libraries, and their headers, over this installation of pdrt.

`pdrt capi build --out DIR` writes DIR/include and DIR/lib, and links to them in DIR/paddle, where CMake files for
Paddle look. It needs a C++ compiler ($CXX, or c++), and this Python's headers and shared library. The libraries keep
the paths of DIR and of this Python: build again if either moves.
"""

import argparse
import shlex
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["build"])
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where include/ and lib/ go")


def run(args: argparse.Namespace) -> int:
    from pdrt.capi.build import build

    build(args.out)
    flags = shlex.join([f"-I{args.out / 'include'}", f"-L{args.out / 'lib'}"])
    print(
        f"paddle_inference_api.h: {flags} -lpaddle_inference\n"
        f"pd_inference_api.h:     {flags} -lpaddle_inference_c\n"
        f"paddle_c_api.h:         {flags} -lpaddle_fluid_c"
    )
    return 0
