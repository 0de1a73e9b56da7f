"""The words that case tables are written in. Runs on Python 3.7 with NumPy alone; see README.md."""

import importlib

import numpy as np

V1, V2, V3 = "1.8.5", "2.6.2", "3.3.1"
ABSENT = "<absent>"  # as an attribute's value: leave the attribute out of the file

# Restarted after each case, so that a case's values do not depend on its place in the table.
stream = np.random.RandomState(0)


def floats(*shape, low=-2, high=2, step=0.125, dtype="float32"):
    """Multiples of `step` from `low` to `high`, both included. Few distinct values keep the archive small."""
    return np.asarray(low + step * stream.randint(0, int((high - low) / step) + 1, shape), dtype)


def distinct(*shape, step=0.125, dtype="float32"):
    """Values around zero with no ties, for sorting and arg-max."""
    size = int(np.prod(shape))
    return ((stream.permutation(size) - size // 2) * step).astype(dtype).reshape(shape)


def ints(*shape, low=-9, high=9, dtype="int64"):
    """Integers from `low` to `high`, both included."""
    return np.asarray(stream.randint(low, high + 1, shape), dtype)


def bools(*shape):
    return ints(*shape, low=0, high=1, dtype="bool")


def learned(*shape, fan_in):
    """Weights that pass for trained ones. They repeat with a long prime period, so any number compress to 2 KB."""
    period = np.random.RandomState(0).standard_normal(1021).astype("float16").astype("float32")
    scale = 2.0 ** -round(np.log2(fan_in) / 2)
    return np.resize(np.roll(period, stream.randint(len(period))), shape) * np.float32(scale)


def f32(values):
    return np.array(values, "float32")


def i32(values):
    return np.array(values, "int32")


def i64(values):
    return np.array(values, "int64")


class feed:
    """A model input, with an array for each run. `lod` is a list of offset lists; `lods` gives one for each run."""

    def __init__(self, *arrays, lod=(), lods=None, shape=None):
        self.arrays = [np.asarray(array) for array in arrays]
        self.lods = lods or [lod]
        self.shape = shape

    def at(self, run):
        """The (array, LoD) of a run. The last one given serves all later runs."""
        array, lod = (items[min(run, len(items) - 1)] for items in (self.arrays, self.lods))
        return array, [[int(offset) for offset in level] for level in lod]

    def declared(self, dynamic):
        """The shape to declare, with -1 where `dynamic(axis)` holds and where the size varies between runs."""
        if self.shape is not None:
            return list(self.shape)
        sizes = zip(*(array.shape for array in self.arrays))
        return [-1 if dynamic(axis) or len(set(seen)) > 1 else seen[0] for axis, seen in enumerate(sizes)]


def fixed(array, **options):
    """A model input that is declared with its exact shape."""
    return feed(array, shape=np.shape(array), **options)


class refusing(feed):
    """A model input with one good array, then an array for each run that Paddle must refuse."""

    def __init__(self, good, *bad, **options):
        super().__init__(good, **options)
        self.bad = [np.asarray(array) for array in bad]


class weight:
    """A constant, stored in the params file."""

    def __init__(self, array):
        self.array = np.asarray(array)


class Row:
    def __init__(self, style, name, releases, shapes_only, **details):
        self.style, self.name, self.shapes_only = style, name, shapes_only
        self.releases = [releases] if isinstance(releases, str) else list(releases)
        self.__dict__.update(details)
        stream.seed(0)


def _tensor(value):
    if isinstance(value, (list, tuple)):
        return [_tensor(item) for item in value]
    return value if isinstance(value, (feed, weight)) else feed(value)


def op(name, inputs, attrs=None, outputs="Out", releases=(V1, V2, V3), shapes_only=False):
    """One legacy op. `name` is its type, then optionally a dot and a label."""
    inputs = {slot: _tensor(value) for slot, value in inputs.items()}
    return Row("op", name, releases, shapes_only, inputs=inputs, attrs=dict(attrs or {}), outputs=outputs.split())


def api(name, function, *inputs, releases=(V2, V3), shapes_only=False):
    """`function(paddle, *tensors)`, exported as a static graph."""
    return Row("api", name, releases, shapes_only, function=function, inputs=_tensor(inputs))


def block(name, function, *inputs, releases=(V2, V3)):
    """As `api`, but the layers that `function` creates get `learned` weights."""
    return Row("block", name, releases, False, function=function, inputs=_tensor(inputs))


def optimised(name, function, *inputs, releases=(V2, V3)):
    """As `api`, but the files are those that Paddle's predictor saves after its passes for oneDNN."""
    return Row("optimised", name, releases, False, function=function, inputs=_tensor(inputs))


def fluid(name, function, *inputs, releases=V1, shapes_only=False):
    """`function(paddle.fluid.layers, *tensors)`."""
    return Row("fluid", name, releases, shapes_only, function=function, inputs=_tensor(inputs))


def jit(name, make, *inputs, releases=(V2, V3), shapes_only=False):
    """`make(paddle)` returns a Layer or a function of the inputs, which goes through `jit.to_static`."""
    return Row("jit", name, releases, shapes_only, function=make, inputs=_tensor(inputs))


def rows(family, sweep=0, seed=0):
    """A family's committed rows, or `sweep` random ones, by name."""
    module = importlib.import_module("cases." + family)
    found = module.CASES
    if sweep:
        found = []
        for number in range(sweep):
            stream.seed([seed, number])
            found.append(module.random_case(np.random.RandomState([seed, number, 1])))
            found[-1].name += f".{number}"
    names = [row.name for row in found]
    repeated = sorted({name for name in names if names.count(name) > 1})
    if repeated:
        raise ValueError(f"{family} has more than one case named {repeated}")
    return dict(zip(names, found))
