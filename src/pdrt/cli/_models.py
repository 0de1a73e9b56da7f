"""The options that name a model and say where it runs."""

import argparse
from typing import Any

from pdrt.environment import PRECISIONS
from pdrt.model import Model, load


def add_model_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model's folder, prefix, program file, tar or hf:// name")
    parser.add_argument("--params", metavar="FILE", help="the parameter file, if it is not beside the program")


def add_speed_arguments(parser: argparse.ArgumentParser, precision: str = "float32") -> None:
    parser.add_argument("--threads", type=int, metavar="N", help="by default $PDRT_THREADS, or every usable core")
    parser.add_argument("--precision", choices=PRECISIONS, help=f"by default $PDRT_PRECISION, or {precision}")


def add_device_arguments(parser: argparse.ArgumentParser, precision: str = "float32") -> None:
    parser.add_argument("--device", default="cpu", help="cpu (the default), gpu, or gpu:1 for the second")
    parser.add_argument("--backend", metavar="NAME", help="a plugin that `pdrt backends` lists")
    add_speed_arguments(parser, precision)
    parser.add_argument("--plain", dest="compiled", action="store_false", help="generate no machine code")


def device_options(args: argparse.Namespace) -> dict[str, Any]:
    return {key: getattr(args, key) for key in ("device", "backend", "threads", "precision", "compiled")}


def open_model(args: argparse.Namespace) -> Model:
    return load(args.model, params=args.params, **device_options(args))
