"""Draw a model's graph as DOT, SVG or PNG, or print it as text.

By default the program is cleaned and written to 0_ir_origin.dot. SVG and PNG need Graphviz.

  pdrt viz MODEL -o graph.svg --shape 1x3x640x640      Paddle's ops, with inferred shapes
  pdrt viz MODEL -o graph.svg --stage final            what pdrt runs
  pdrt viz MODEL -o - --device gpu                     what stays on the host, and each copy
"""

import argparse
import io
import re
import shutil
import subprocess
import sys
from pathlib import Path

from pdrt import plugins
from pdrt.analysis import Analyzer, Argument, default_passes, predictor_pipeline, view
from pdrt.analysis.builtin_passes import CLEAN_PASS, PASSES, with_plugin_passes
from pdrt.analysis.views import dot_file_name
from pdrt.errors import ConfigError
from pdrt.formats import Program, load_program
from pdrt.graph.printers import GraphvizPrinter, TextPrinter

_FORMATS = {".dot": "dot", ".gv": "dot", ".svg": "svg", ".png": "png", ".txt": "text"}
_LARGE = 100
_SUFFIXES = {"dot": ".dot", "svg": ".svg", "png": ".png", "text": ".txt"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    model = parser.add_mutually_exclusive_group()
    model.add_argument("model", metavar="MODEL", nargs="?", help="a model's folder, prefix or program file")
    model.add_argument("--model_dir", metavar="DIR", help="the model's folder, as Paddle's visualiser takes it")
    model.add_argument("--model_program_path", metavar="FILE", help="the program file")
    parser.add_argument("--model_params_path", metavar="FILE", help="the parameter file")
    parser.add_argument(
        "--stage",
        help="'original', 'final', or the name of the pass to stop after "
        f"(default: {CLEAN_PASS}, or 'final' with --device gpu)",
    )
    parser.add_argument(
        "--shape",
        metavar="[NAME=]1x3x224x224",
        action="append",
        default=[],
        help="an input's shape, from which the others are inferred; repeat it for each input",
    )
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu", help="show placement; needs no GPU")
    parser.add_argument(
        "--collapse",
        action=argparse.BooleanOptionalAction,
        help=f"draw only the first of each run of like blocks (default: in pictures of over {_LARGE} ops)",
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="where to write; - is standard output")
    parser.add_argument("--format", choices=list(_SUFFIXES), help="default: by the output's suffix; text for -")


def run(args: argparse.Namespace) -> int:
    path = args.model or args.model_dir or args.model_program_path
    if not path:
        raise ConfigError(
            "No model is named. Pass MODEL, --model_dir, or --model_program_path with --model_params_path."
        )
    kind, use_gpu = _format(args), args.device == "gpu"
    stage = args.stage or ("final" if use_gpu else None)
    program = load_program(path, args.model_params_path)
    argument = Argument(
        program=program,
        passes=_passes_until(stage or CLEAN_PASS),
        use_gpu=use_gpu,
        options=plugins.Options(device=args.device),
        input_shapes=_input_shapes(args.shape, program),
    )
    Analyzer().run(argument)
    text, shown, is_picture = io.StringIO(), view(argument), kind in ("svg", "png")
    is_large = sum(node.op != "check" for node in shown.graph.walk()) > _LARGE
    collapse = is_picture and is_large if args.collapse is None else args.collapse
    (TextPrinter() if kind == "text" else GraphvizPrinter(collapse)).print(shown, text)
    data = _lay_out(text.getvalue(), kind) if is_picture else text.getvalue().encode()
    if args.output == "-":
        sys.stdout.buffer.write(data)
        return 0
    default = Path(dot_file_name(0, "origin" if stage in (None, "original") else str(stage)))
    _write(Path(args.output or default.with_suffix(_SUFFIXES[kind])), data, program)
    return 0


def _format(args: argparse.Namespace) -> str:
    if args.format or args.output in (None, "-"):
        return args.format or ("text" if args.output else "dot")
    suffix = Path(args.output).suffix.lower()
    if suffix not in _FORMATS:
        raise ConfigError(f"{args.output} does not end in one of {', '.join(_FORMATS)}. Rename it, or pass --format.")
    return _FORMATS[suffix]


def _passes_until(stage: str) -> list[str]:
    if stage == "original":
        return []
    optional = default_passes()
    if stage == "final":
        return predictor_pipeline(optional)
    name = with_plugin_passes(PASSES)[stage].name
    pipeline = predictor_pipeline(optional if name in optional else [*optional, name])
    return pipeline[: pipeline.index(name) + 1]


def _input_shapes(options: list[str], program: Program) -> dict[str, tuple[int, ...]]:
    """Shapes without a name go to the inputs in order."""
    shapes = {}
    for position, option in enumerate(options):
        name, _, sizes = option.rpartition("=")
        if not re.fullmatch(r"([0-9]{1,18}([x,][0-9]{1,18})*)?", sizes):
            raise ConfigError(f"--shape {option} is not a shape. Write it like x=1x3x224x224.")
        if not name and position >= len(program.input_names):
            raise ConfigError(f"There are more shapes than the model has inputs ({', '.join(program.input_names)}).")
        shapes[name or program.input_names[position]] = tuple(map(int, re.findall("[0-9]+", sizes)))
    return shapes


def _lay_out(dot: str, kind: str) -> bytes:
    program = shutil.which("dot")
    if program is None:
        raise ConfigError(f"{kind.upper()} needs Graphviz's dot, which is not on the PATH. Install it, or write .dot.")
    result = subprocess.run([program, f"-T{kind}"], input=dot.encode(), capture_output=True)
    if result.returncode:
        raise ConfigError(f"Graphviz failed: {result.stderr.decode(errors='replace').strip()}")
    return result.stdout


def _write(path: Path, data: bytes, program: Program) -> None:
    try:
        if path.exists() and any(map(path.samefile, program.files)):
            raise ConfigError(f"{path} is a file of the model. Choose another output.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise ConfigError(f"{path} cannot be written: {error.strerror}. Choose another output.") from error
    print(f"Wrote {path}")
