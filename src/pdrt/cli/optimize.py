"""Write a cleaned, fc-fused copy of a model, which Paddle runs too.

The copy has the format of the original: .pdmodel or, for Paddle 3, .json, with a .pdiparams file.
"""

import argparse

from pdrt.analysis import Analyzer, Argument
from pdrt.analysis.builtin_passes import CLEAN_PASS, FC_FUSE_PASS
from pdrt.cli._models import add_model_argument
from pdrt.formats import load_program, save_program


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    parser.add_argument("-o", "--output", metavar="DIR", required=True, help="the folder to write; not the model's own")


def run(args: argparse.Namespace) -> int:
    program = load_program(args.model, args.params)
    argument = Argument(program=program, passes=[CLEAN_PASS, FC_FUSE_PASS])
    Analyzer(verify=True).run(argument)
    written = save_program(argument.transformed_program, args.output)
    fused = sum(node.source is None for node in argument.graph.walk())
    ports = len(program.input_names) + len(program.output_names)
    before, after = len(list(program.graph.walk())) - ports, len(list(argument.graph.walk()))
    print(f"Wrote {written}: {after} ops, from {before}; {fused} fused into fc.")
    return 0
