"""Run a Python script, module or command with `import paddle` giving pdrt's stand-in.

    pdrt exec infer.py --image page.png
    pdrt exec -m my_package.serve
    pdrt exec paddleocr ocr -i page.png

The processes that it starts get the stand-in too. Nothing is installed, and an installed Paddle is not touched.
--threads and --precision are the defaults of each predictor that does not choose its own.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import sysconfig

from pdrt.cli._models import add_speed_arguments
from pdrt.compat import environment
from pdrt.errors import ConfigError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "pdrt exec [--threads N] [--precision P] (SCRIPT | -m MODULE | COMMAND) [ARGUMENT ...]"
    add_speed_arguments(parser)
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module, as python -m does")
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="SCRIPT, MODULE or COMMAND, and its arguments")


def run(args: argparse.Namespace) -> int:
    words = args.words[1:] if args.words[:1] == ["--"] else args.words
    if not words:
        raise ConfigError("Name a script, a command, or a module after -m.")
    command = [sys.executable, "-m", *words] if args.is_module else [*_program(words[0]), *words[1:]]
    if args.threads is not None and args.threads < 1:
        raise ConfigError(f"--threads must be at least 1, not {args.threads}.")
    defaults = {"PDRT_THREADS": args.threads, "PDRT_PRECISION": args.precision}
    variables = environment() | {name: str(value) for name, value in defaults.items() if value}
    try:
        if os.name == "posix":  # Taking this process's place leaves signals and the exit status to the command.
            os.execve(command[0], command, variables)
        signal.signal(signal.SIGINT, lambda *_: None)  # The console sends Ctrl-C to both, and the command decides.
        return subprocess.call(command, env=variables)
    except OSError as error:
        raise ConfigError(f"{command[0]} cannot be run: {error.strerror}.") from error


def _program(name: str) -> list[str]:
    # This environment's commands come first even if it is not activated, since they can import pdrt.
    own = os.pathsep.join([sysconfig.get_path("scripts"), os.path.dirname(sys.executable)])
    found = shutil.which(name, path=own) or shutil.which(name)
    if os.path.isfile(name) and (name.endswith(".py") or not found):
        return [sys.executable, name]
    if not found:
        raise ConfigError(f"{name} is neither a script nor a command. For a module, use: pdrt exec -m {name}")
    return [found]
