"""The options that name a model and say where it runs."""

import argparse

from pdrt.model import PRECISIONS, Model, load


def add_model_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model's folder, prefix or program file")
    parser.add_argument("--params", metavar="FILE", help="the parameter file, if it is not beside the program")


def add_device_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="cpu", help="cpu (the default), gpu, or gpu:1 for the second")
    parser.add_argument("--backend", metavar="NAME", help="a plugin that `pdrt backends` lists")
    parser.add_argument("--threads", type=int, metavar="N", help="by default, every usable core")
    parser.add_argument("--precision", choices=PRECISIONS, default="float32")
    parser.add_argument("--plain", dest="compiled", action="store_false", help="generate no machine code")


def open_model(args: argparse.Namespace) -> Model:
    options = {key: getattr(args, key) for key in ("params", "device", "backend", "threads", "precision", "compiled")}
    return load(args.model, **options)
