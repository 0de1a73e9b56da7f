"""Models with the inputs to time them on."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tomllib

from pdrt.files.locate import find_program, find_weights


@dataclass(frozen=True)
class Workload:
    name: str
    path: Path
    inputs: dict
    score_column: int | None = None
    onnx: str | None = None

    def __str__(self):
        return f"{self.name} {'x'.join(map(str, next(iter(self.feed().values())).shape))}"

    def files(self):
        """The program, and the combined parameter file or None."""
        program = find_program(self.path)
        return program, next(iter(find_weights(program, None, ())), None)

    def feed(self, seed=0):
        random = np.random.default_rng(seed)
        return {name: _array(random, spec) for name, spec in self.inputs.items()}

    def resized(self, shape):
        """The same model, which must have a single image input, on another shape."""
        (name,) = self.inputs
        return Workload(self.name, self.path, {name: list(shape)})

    def error(self, got, want):
        """The worst output's error: for floats over the largest value, for integers the share that differ."""
        if self.score_column is not None:
            got, want = ([np.sort(outputs[0][:, self.score_column])] for outputs in (got, want))
        if [array.shape for array in got] != [array.shape for array in want]:
            return np.inf
        errors = [
            np.abs(ours - theirs).max() / max(np.abs(theirs).max(), 1e-2)
            if theirs.dtype.kind == "f"
            else np.mean(ours != theirs)
            for ours, theirs in zip(got, want)
            if theirs.size
        ]
        return float(np.max(np.nan_to_num([0, *errors], nan=np.inf, posinf=np.inf)))


def _array(random, spec):
    spec = spec if isinstance(spec, dict) else {"shape": spec}
    if "below" in spec:
        return random.integers(spec["below"], size=spec["shape"])
    if "fill" in spec:
        return np.full(spec["shape"], spec["fill"], "float32")
    if len(spec["shape"]) == 4:
        return _pictures(random, spec["shape"])
    return random.uniform(-1.5, 1.5, spec["shape"]).astype("float32")


def _pictures(random, shape):
    """Flat patches with hard edges at three scales, and some grain. Noise would flood a detector with boxes."""
    batch, channels, height, width = shape
    pixels = random.normal(0, 0.03, shape)
    for side, contrast in (97, 0.6), (23, 0.3), (5, 0.1):
        cells = (batch, 1, height // side + 1, width // side + 1)
        patches = random.uniform(-1, 1, cells) + random.uniform(-0.3, 0.3, (batch, channels, *cells[2:]))
        pixels += contrast * patches.repeat(side, 2).repeat(side, 3)[..., :height, :width]
    return pixels.astype("float32")


def read(file, models):
    """The workloads of a TOML file, by name."""
    tables = tomllib.loads(file.read_text(encoding="utf-8"))
    return {name: Workload(name, models / table.pop("path", name), **table) for name, table in tables.items()}
