"""The `pdrt` command. Each public module here is a command, with `add_arguments(parser)` and `run(args) -> int`.

A module's docstring is its help, and its first line the summary. Modules that start with `_` are shared code.
"""

import argparse
import errno
import importlib
import io
import os
import pkgutil
import sys
from collections.abc import Sequence

import pdrt

_READER_HAS_GONE = errno.EINVAL if sys.platform == "win32" else errno.EPIPE


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Labels and paths may lie outside its encoding.
    argv = sys.argv[1:] if argv is None else list(argv)
    args = _parser(argv).parse_args(argv)
    try:
        status = args.run_command(args)
        sys.stdout.flush()
        return status
    except pdrt.Error as error:
        print(f"pdrt {args.command_name}: {error}", file=sys.stderr)
        return 1
    except OSError as error:
        if error.errno != _READER_HAS_GONE or error.filename:
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python would flush again, and complain.
        return 141
    except KeyboardInterrupt:
        return 130


def _parser(argv: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="pdrt", description=pdrt.__doc__)
    parser.add_argument("--version", action="version", version=f"pdrt {pdrt.__version__}")
    commands = parser.add_subparsers(dest="command_name", metavar="COMMAND", required=True)
    names = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
    for name in argv[:1] if argv and argv[0] in names else names:  # A command pays only for its own imports.
        module = importlib.import_module(f"{__name__}.{name}")
        description = module.__doc__ or name
        command = commands.add_parser(
            name,
            help=description.splitlines()[0],
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(command)
        command.set_defaults(run_command=module.run)
    return parser
