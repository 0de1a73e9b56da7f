"""The conformance kit must fail broken backends, and tell what a working one ran."""

import functools
import importlib
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from pdrt.errors import InputError
from pdrt.ops import OPS
from pdrt.plugins import Backend, Session
from pdrt.testing import cases, check, counting_ops

PLUGIN = """
from pdrt.plugins import hookimpl
PDRT_SPEC_VERSION = 1
@hookimpl
def pdrt_open_backend(options):
    return make(options)
"""
CASES = {case.name: case for case in cases("blocks", "refusals") if case.release == "3.3.1"}


class Sound(Backend):
    name = "probe"

    def __init__(self, options):
        self.options = options


@pytest.fixture
def check_on(install):
    install(probe=PLUGIN)

    def run(backend, name):
        importlib.import_module("pdrt_probe").make = backend
        check(CASES[name], backend="probe")

    return run


def kernel_for(op):
    """Turns `function(backend, default, *arrays, **attrs)` into a backend that runs `op` with it."""

    def backend_of(function):
        def kernel(self, node, default):
            return functools.partial(function, self, default) if node.op == op else default

        return type(function.__name__, (Sound,), {"kernel": kernel})

    return backend_of


@kernel_for("conv")
def zeroes_channels_past_16(backend, default, *arrays, **attrs):
    y = default(*arrays, **attrs)
    return np.where(np.arange(y.shape[-1]) < 16, y, 0)


@kernel_for("matmul")
def drops_the_tail_of_a_long_sum(backend, default, a, b, *rest, **attrs):
    depth = len(b) // 64 * 64 or len(b)
    return default(a[..., :depth], b[:depth], *rest, **attrs)


@kernel_for("conv")
def runs_one_step_of_an_epilogue(backend, default, *arrays, epilogue=(), **attrs):
    return default(*arrays, epilogue=epilogue[:1], **attrs)


@kernel_for("matmul")
def multiplies_in_half_precision(backend, default, a, *rest, **attrs):
    return default(a.astype("float16").astype(a.dtype), *rest, **attrs)


@kernel_for("arg_reduce")
def gives_indices_from_one(backend, default, x, **attrs):
    return default(x, **attrs) + 1


@kernel_for("take")
def clamps_indices(backend, default, x, indices, **attrs):
    return default(x, indices.clip(0, x.shape[attrs["axis"]] - 1), **attrs)


@kernel_for("take")
def raises_index_error(backend, default, x, indices, *, axis, **attrs):
    return x.take(indices, axis)


@kernel_for("take")
def stays_failed_after_an_error(backend, default, *arrays, **attrs):
    try:
        return default(*arrays, **attrs) * (not hasattr(backend, "failed"))
    except InputError:
        backend.failed = True
        raise


@kernel_for("take")
def overwrites_its_input(backend, default, x, indices, **attrs):
    y = default(x, indices, **attrs)
    indices[...] = 0
    return y


@kernel_for("conv")
def shares_scratch_between_threads(backend, default, x, *rest, **attrs):
    backend.scratch = x.copy()
    return default(backend.scratch, *rest, **attrs)


@kernel_for("softmax")
def is_wrong_only_when_plain(backend, default, x, **attrs):
    return default(x if backend.options.compiled else x / 2, **attrs)


class CopiesAsIfContiguous(Sound):
    on_host = False

    def to_host(self, array):
        return array.ravel("K").reshape(array.shape).copy()


class ReusesItsDownloadBuffer(Sound):
    on_host = False

    def to_host(self, array):
        buffer = vars(self).setdefault(str(array.shape), np.empty(array.shape, array.dtype))
        buffer[...] = array
        return buffer


class UploadsInt64AsInt32(Sound):
    on_host = False

    def to_device(self, array):
        return array.astype("int32").astype("int64") if array.dtype == "int64" else array


class Interpreter(Sound):
    """Its compiler takes the products with constant weights."""

    def __init__(self, options):
        self.compiler = self if options.compiled else None

    def accepts(self, node):
        return node.op == "matmul" and node.operands[1].constant is not None

    def compile(self, segment):
        def run(session, plan, inputs):
            arrays = dict(zip(segment.inputs, inputs))
            for node in segment.nodes:
                operands = [value and arrays.get(value, value.constant) for value in node.inputs]
                arrays[node.outputs[0]] = self.product(session, node, operands)
            return [arrays[value] for value in segment.outputs]

        return SimpleNamespace(sizes=(), plan=lambda sizes: None, run=run)

    def product(self, session, node, operands):
        return OPS["matmul"].kernel(np, *operands, **node.attrs)


class CompilesNoBias(Interpreter):
    def product(self, session, node, operands):
        return super().product(session, node, [*operands[:2], None, *operands[3:]])


class ReturnsItsArena(Interpreter):
    def new_session(self):
        session = Session()
        session.arena = {}
        return session

    def product(self, session, node, operands):
        y = super().product(session, node, operands)
        kept = session.arena.setdefault(node, y)
        kept[...] = y
        return kept


class ReplaysItsFirstRun(Interpreter):
    def product(self, session, node, operands):
        return vars(self).setdefault(str(id(node)), super().product(session, node, operands))


BROKEN = [
    (zeroes_channels_past_16, "neck", "Not equal"),
    (drops_the_tail_of_a_long_sum, "mlp", "Not equal"),
    (runs_one_step_of_an_epilogue, "inverted_residual", "Not equal"),
    (multiplies_in_half_precision, "attention", "Not equal"),
    (gives_indices_from_one, "mlp", "Not equal|not equal"),
    (clamps_indices, "embedding", "got an answer"),
    (raises_index_error, "gather", "got InternalError"),
    (stays_failed_after_an_error, "gather", "after refused run"),
    (overwrites_its_input, "index_select", "was overwritten"),
    (shares_scratch_between_threads, "dilated", "beside another thread"),
    (is_wrong_only_when_plain, "attention", "with plain kernels"),
    (CopiesAsIfContiguous, "neck", "Not equal"),
    (ReusesItsDownloadBuffer, "gru", "beside another thread"),
    (UploadsInt64AsInt32, "embedding", "got an answer"),
    (CompilesNoBias, "mlp", "Not equal"),
    (ReturnsItsArena, "gru", "beside another thread"),
    (ReplaysItsFirstRun, "mlp", "run 1"),
]


@pytest.mark.parametrize(("backend", "name", "complaint"), BROKEN, ids=[each[0].__name__ for each in BROKEN])
def test_a_broken_backend_fails(check_on, backend, name, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_on(backend, name)


@pytest.mark.parametrize("name", sorted({name for _, name, _ in BROKEN}))
def test_a_sound_backend_passes_the_same_cases(check_on, name):
    check_on(Interpreter, name)


def test_usage_tells_segments_and_own_kernels_from_pdrts_even_when_wrapped(check_on):
    class Mixed(Interpreter):
        def kernel(self, node, default):
            if node.op == "reduce" and node.attrs["kind"] == "max":
                return lambda x, *, kind, axes: x.max(axes, keepdims=True)
            return lambda *arrays, **attrs: default(*arrays, **attrs)

    with counting_ops() as usage:
        check_on(Mixed, "mlp")
    runs = 6  # Each of two inputs, alone and on both threads.
    assert usage["probe"].compiled == {"matmul": 4 * runs}
    assert usage["probe"].own == {"reduce": runs}
    assert usage["probe"].default["reduce"] == usage["probe"].default["layer_norm"] == runs


def test_pytest_prints_the_usage(tmp_path):
    (tmp_path / "test_one.py").write_text(
        "from pdrt.testing import cases, check\ndef test_relu():\n    check(cases('smoke')[0])\n"
    )
    command = [sys.executable, "-m", "pytest", "-p", "pdrt.testing.report"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "core ops run on the backend numpy" in printed
    assert "The plugin ran 1 of these 1 ops." in printed
