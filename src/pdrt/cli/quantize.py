"""Calibrate a model on samples, and write an int8 copy that stays within an error budget.

SAMPLES is a .npy or .npz file with the samples joined along axis 0, or a folder of such files or of pictures.
A quarter of them are held out, to report the error on.
"""

import argparse
from functools import partial
from pathlib import Path
from timeit import timeit

from tqdm import tqdm

from pdrt.cli._inputs import InputReader, add_picture_arguments, is_input_file
from pdrt.cli._models import add_model_argument
from pdrt.cli._text import columns, printable
from pdrt.errors import ConfigError, InputError
from pdrt.formats import Program, load_program, save_program
from pdrt.quantizer import DEFAULT_BUDGET, Feed, Quantization, quantize, split_batch
from pdrt.quantizer.samples import hold_out, open_program

_HELD_OUT_EVERY = 4
_TIMED_RUNS = 9
_NAMES_SHOWN = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    parser.add_argument("--data", type=Path, metavar="SAMPLES", required=True, help="typical inputs; two at least")
    parser.add_argument("-o", "--output", metavar="DIR", required=True, help="the folder to write; not the model's own")
    parser.add_argument(
        "--budget",
        type=float,
        default=DEFAULT_BUDGET,
        help="the largest error of an output, relative to its size (default: %(default)s)",
    )
    add_picture_arguments(parser)


def run(args: argparse.Namespace) -> int:
    program = load_program(args.model, args.params)
    samples, held_out = hold_out(_read_samples(program, args), _HELD_OUT_EVERY)
    result = quantize(program, samples, args.budget, progress=partial(tqdm, disable=None))
    if not result.effects:
        raise ConfigError(f"{program.label} has no layer that int8 would speed up on these samples. Run it in float32.")
    print("\n".join(_layer_lines(result)))
    if result.program is program:
        raise ConfigError(f"No layer fits the budget of {args.budget:g}. Raise --budget, or run the model in float32.")
    written = save_program(result.program, args.output)
    error = result.error_on(held_out)
    before, after = _milliseconds(result, held_out[0])
    print(f"error       {result.error:.2%} in calibration, against a budget of {args.budget:.2%}")
    verdict = ", which is over the budget; give more samples or a lower --budget" if error > args.budget else ""
    print(f"held out    {error:.2%} on {len(held_out)} of the {len(samples) + len(held_out)} samples{verdict}")
    print(f"speed       {before:.2f} ms in float32, {after:.2f} ms in int8: {before / after:.2f}x")
    print(printable(f"Wrote {written}."))
    return 0


def _read_samples(program: Program, args: argparse.Namespace) -> list[Feed]:
    files = _samples_in(args.data) if args.data.is_dir() else [args.data]
    reader = InputReader(program.signature.inputs, program.files[0], args)
    feeds = (feed for file in files for feed in reader.read_runs([file]))
    samples = [sample for feed in feeds for sample in split_batch(program, feed)]
    if len(samples) < 2:
        raise InputError(
            f"{args.data} holds {len(samples)} samples. Give one to calibrate on and one to check, at least."
        )
    return samples


def _samples_in(folder: Path) -> list[Path]:
    is_sample = {path: path.is_file() and is_input_file(path) for path in sorted(folder.glob("[!.]*"))}
    if others := [path.name for path in is_sample if not is_sample[path]]:
        more = f" and {len(others) - _NAMES_SHOWN} more" if len(others) > _NAMES_SHOWN else ""
        print(printable(f"Skipped what is no picture or array: {', '.join(others[:_NAMES_SHOWN])}{more}"))
    return [path for path in is_sample if is_sample[path]]


def _layer_lines(result: Quantization) -> list[str]:
    effects, work = result.effects, sum(effect.gain for effect in result.effects)
    rows = [
        (
            layer.name,
            "x".join(map(str, layer.w.shape)),
            f"{gain / work:.1%}",
            f"{error:.2%}",
            "int8" if chosen else "float32",
        )
        for layer, error, gain, chosen in effects
    ]
    chosen = [effect.gain for effect in effects if effect.chosen]
    share = sum(chosen) / work
    return [
        *columns([("Weights", "Shape", "Work", "Error alone", "Runs in"), *rows]),
        f"\nint8        {len(chosen)} of the {len(effects)} layers that gain from it, {share:.0%} of their work",
    ]


def _milliseconds(result: Quantization, feed: Feed) -> tuple[float, ...]:
    """The best of a few runs of each model, in turns, since a busy machine only adds time."""
    models = [open_program(result.original, "float32", None), open_program(result.program, "int8", None)]
    turns = [[timeit(partial(model.run, feed), number=1) for model in models] for _ in range(_TIMED_RUNS)]
    return tuple(min(taken) * 1e3 for taken in zip(*turns))
