"""pdrt's own interface: `load` a model, then call it."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pdrt.environment import PRECISIONS, default_precision
from pdrt.errors import ArgumentTypeError, ConfigError, InputError
from pdrt.files.locate import ModelPath
from pdrt.plugins import Options
from pdrt.runtime import Engine
from pdrt.settings import Pixels, Settings


class LoDTensor(NamedTuple):
    """Sequences stored end to end in `data`. `lod` has a list of offsets for each level, outermost first."""

    data: Any
    lod: list[list[int]]


class Model:
    """A loaded model. Any number of threads may run it at once."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.input_names, self.output_names = list(engine.input_names), list(engine.output_names)
        self.inputs, self.outputs = engine.signature.inputs, engine.signature.outputs
        """Each has a `name`, a `dtype`, and the `shape` that the file declares, where -1 is any size."""
        self.class_counts = engine.signature.class_counts
        """With `best_class`: how many classes each of the file's outputs declares, or -1."""

    @property
    def backend(self) -> str:
        return self.engine.backend.name

    @property
    def precision(self) -> str:
        """The lowest precision that any layer was compiled in, which may be higher than the one asked for."""
        return self.engine.precision

    def run(self, inputs: Mapping[str, Any], *, to_host: bool = True) -> dict[str, Any]:
        """The outputs by name, in the model's order. With `to_host` false, those on a GPU stay there."""
        if not isinstance(inputs, Mapping):
            raise ArgumentTypeError(f"run takes a dict with the keys {self.input_names}; or call model(*arrays).")
        if len(inputs) != len(self.input_names) or any(name not in inputs for name in self.input_names):
            raise InputError(f"The model takes the inputs {self.input_names}, but was given {list(inputs)}.")
        fed = [inputs[name] for name in self.input_names]
        lods = [_levels(name, each) if isinstance(each, LoDTensor) else [] for name, each in zip(self.input_names, fed)]
        arrays = [
            self._array(index, each.data if isinstance(each, LoDTensor) else each) for index, each in enumerate(fed)
        ]
        outputs, lods = self.engine.run(arrays, lods, to_host)
        return {name: LoDTensor(out, lod) if lod else out for name, out, lod in zip(self.output_names, outputs, lods)}

    def __call__(self, *arrays: Any, to_host: bool = True) -> dict[str, Any]:
        """`run`, with the inputs by position."""
        if len(arrays) != len(self.input_names):
            raise InputError(f"The model takes the inputs {self.input_names}, but was given {len(arrays)}.")
        return self.run(dict(zip(self.input_names, arrays)), to_host=to_host)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the program and its present weights, and is compiled for whichever processor loads it."""
        from pdrt.formats.records import set_weight
        from pdrt.formats.save import serialize, write_params

        current = self.engine.program().copy()
        for name, array in self.engine.state.arrays.items():
            set_weight(current.weights[name], array)
        program, records = serialize(current)
        write_params(params := io.BytesIO(), records)
        return _unpickle, (program, params.getvalue(), self.engine.settings)

    def _array(self, index: int, given: Any) -> Any:
        if hasattr(given, "__dlpack__"):
            return given
        declared = self.inputs[index].dtype
        try:
            return np.asarray(given).astype(declared, casting="same_kind")
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The input {self.input_names[index]!r} must be an array of {declared}: {error}"
            ) from error


def _levels(name: str, given: LoDTensor) -> list[list[int]]:
    try:
        return list(given.lod)
    except TypeError as error:
        raise InputError(f"The LoD of the input {name!r} must be a list of levels, not {given.lod!r}.") from error


def _unpickle(program: bytes, params: bytes, settings: Settings) -> Model:
    from pdrt.formats import load_program_from_memory

    return Model(Engine(load_program_from_memory(program, params), settings))


def load(
    path: str | os.PathLike[str],
    *,
    device: str = "cpu",
    backend: str | None = None,
    threads: int | None = None,
    precision: str | None = None,
    params: str | os.PathLike[str] | None = None,
    compiled: bool = True,
    pixels: Pixels | None = None,
    best_class: bool = False,
) -> Model:
    """Open a model of any era: a folder, prefix or program file, a tar of those, or `hf://OWNER/NAME`.

    :param device: "cpu", "gpu" or "gpu:1".
    :param backend: The name of a plugin, where the device's usual one is not wanted.
    :param threads: At most the cores that this process may use. By default PDRT_THREADS, OMP_NUM_THREADS, or them all.
    :param precision: By default PDRT_PRECISION, or float32.
    :param params: The parameter file, if it is not beside the program.
    :param compiled: False runs the plain kernels, and generates no machine code.
    :param pixels: Images are then fed as uint8 [batch, height, width, channels], and normalised as this says.
    :param best_class: Each output gives way to `NAME.class` and `NAME.score`: the best along its last axis.
    """
    match = re.fullmatch(r"([\w-]+)(?::(\d+))?", str(device))
    if not match:
        raise ConfigError(f"The device {device!r} is not valid. Use 'cpu', 'gpu', or 'gpu:1' for the second GPU.")
    int8_where_stated = (default_precision("") if precision is None else precision) != "float32"
    precision = default_precision() if precision is None else precision
    if precision not in PRECISIONS:
        raise ConfigError(f"The precision {precision!r} is not one of {', '.join(PRECISIONS)}.")
    if threads is not None and (not isinstance(threads, int | np.integer) or threads < 1):
        raise ConfigError(f"threads must be a positive integer or None, not {threads!r}.")
    options = Options(
        match[1], int(match[2] or 0), backend, threads, precision, frozenset(), bool(compiled), int8_where_stated
    )
    settings = Settings(options, pixels=None if pixels is None else _checked(pixels), best_class=bool(best_class))
    return Model(Engine(ModelPath(path, params), settings))


def _checked(pixels: Pixels) -> Pixels:
    """As plain numbers, since it is part of a cached model's key."""
    try:
        mean, std = (tuple(map(float, np.ravel(each))) for each in (pixels.mean, pixels.std))
        checked = Pixels(mean, std, float(pixels.scale))
    except (AttributeError, TypeError, ValueError):
        raise ArgumentTypeError(f"pixels must be a pdrt.Pixels of numbers, not {pixels!r}.") from None
    if not (mean and std and all(std) and np.isfinite([*mean, *std, checked.scale]).all()):
        raise ConfigError(f"{pixels} cannot be used. Its numbers must be finite, and no std may be 0.")
    return checked
