"""Run a recorded case and compare the answers with Paddle's."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from pdrt.errors import Error, InputError
from pdrt.inference import Config, Predictor, create_predictor
from pdrt.testing.archive import Case, Run, Tensor
from pdrt.testing.overlapping import run_together

# By dtype: (error relative to each value, error relative to the tensor's largest value). Other dtypes are exact.
TOLERANCE = {
    "float16": (2e-3, 1e-3),
    "float32": (1e-4, 2e-5),
    "float64": (1e-6, 1e-7),  # many of Paddle's attributes are float32 whatever the data is
    "complex64": (1e-4, 2e-5),
    "complex128": (1e-6, 1e-7),
}
# The largest value counts only within these bounds, so that a sentinel such as -3e38 cannot hide errors beside it.
_SCALE_BOUNDS = (0.1, 100.0)


def assert_matches(got: np.ndarray, want: np.ndarray, label: str = "") -> None:
    """Shapes, dtypes, integers, NaNs and infinities must be equal; other floats within `TOLERANCE`."""
    _assert_same_type(got, want, label)
    if want.dtype.name not in TOLERANCE:
        np.testing.assert_array_equal(got, want, err_msg=label)
        return
    relative, absolute = TOLERANCE[want.dtype.name]
    scale = float(np.clip(np.abs(want[np.isfinite(want)]).max(initial=0), *_SCALE_BOUNDS))
    np.testing.assert_allclose(got, want, rtol=relative, atol=absolute * scale, err_msg=label)


def check(
    case: Case, configure: Callable[[Any], object] | None = None, *, backend: str | None = None, also_plain: bool = True
) -> None:
    """Raise AssertionError unless pdrt answers and refuses as Paddle does, from one thread and from two.

    :param configure: Called with the `pdrt.inference.Config` before the predictor is made.
    :param backend: The name of the backend plugin to run on; by default the one that the config selects.
    :param also_plain: Whether to check again with compiled kernels off, if they were on.
    """
    config = Config()
    config.set_model_buffer(case.program, len(case.program), case.params, len(case.params))
    if backend is not None:
        config.enable_custom_device(backend)
    if configure is not None:
        configure(config)
    _check_predictor(case, create_predictor(config), str(case))
    if also_plain and config.choices.compiled:
        config.disable_compiled_kernels()
        _check_predictor(case, create_predictor(config), f"{case} with plain kernels")


def _check_predictor(case: Case, predictor: Predictor, label: str) -> None:
    _assert_equal(list(predictor.get_input_names()), case.input_names, f"{label}: input names")
    _assert_equal(list(predictor.get_output_names()), case.output_names, f"{label}: output names")
    for number, run in enumerate(case.runs):
        _compare(case, _answers(predictor, run.inputs), run, f"{label}: run {number}")
    for number, inputs in enumerate(case.refused):
        _assert_refused(predictor, inputs, f"{label}: refused run {number}")
        _compare(case, _answers(predictor, case.runs[0].inputs), case.runs[0], f"{label}: after refused run {number}")
    _check_two_threads(case, predictor, label)


def _check_two_threads(case: Case, predictor: Predictor, label: str) -> None:
    """Nothing is copied, and nothing is compared until the end, so writes to inputs and to earlier outputs show."""

    def answer(twin: Predictor, numbers: range) -> list[tuple[int, Run]]:
        done = []
        for number in numbers:
            inputs = [Tensor(array.copy(), lod) for array, lod in case.runs[number].inputs]
            arrays, lods = twin.run_arrays([each.array for each in inputs], [each.lod for each in inputs])
            done.append((number, Run(inputs, list(map(Tensor, arrays, lods)))))
        return done

    numbers = range(len(case.runs))
    jobs = [functools.partial(answer, predictor, numbers), functools.partial(answer, predictor.clone(), numbers[::-1])]
    # Pausing takes time, and pays only where the threads hold different data.
    package = predictor.engine.backend.__module__.partition(".")[0] if len(numbers) > 1 else None
    try:
        by_thread = run_together(jobs, pausing_in=package)
    except Error as error:
        raise AssertionError(f"{label}: a run that works alone fails beside another thread: {error}") from error
    for done in by_thread:
        for number, (inputs, outputs) in done:
            run, where = case.runs[number], f"{label}: run {number} beside another thread"
            for name, after, before in zip(case.input_names, inputs, run.inputs):
                if after.array.tobytes() != before.array.tobytes():
                    raise AssertionError(f"{where}: the input {name!r} was overwritten")
            _compare(case, outputs, run, where)


def _assert_refused(predictor: Predictor, inputs: list[Tensor], label: str) -> None:
    try:
        _answers(predictor, inputs)
    except InputError:
        return
    except Error as error:
        raise AssertionError(f"{label}: expected InputError, got {error!r}") from error
    raise AssertionError(f"{label}: expected InputError, got an answer for {[each.array.tolist() for each in inputs]}")


def _answers(predictor: Predictor, inputs: list[Tensor]) -> list[Tensor]:
    for name, (array, lod) in zip(predictor.get_input_names(), inputs):
        handle = predictor.get_input_handle(name)
        handle.reshape(list(array.shape))
        handle.copy_from_cpu(array)
        if lod:
            handle.set_lod(lod)
    predictor.run()
    handles = [predictor.get_output_handle(name) for name in predictor.get_output_names()]
    return [Tensor(handle.copy_to_cpu(), [list(level) for level in handle.lod()]) for handle in handles]


def _compare(case: Case, outputs: list[Tensor], run: Run, label: str) -> None:
    for name, got, want in zip(case.output_names, outputs, run.outputs):
        where = f"{label}, output {name!r}"
        (_assert_same_type if case.shapes_only else assert_matches)(got.array, want.array, where)
        if want.lod:
            _assert_equal(got.lod, want.lod, f"{where}: LoD")


def _assert_same_type(got: np.ndarray, want: np.ndarray, label: str) -> None:
    _assert_equal(f"{got.dtype}{list(got.shape)}", f"{want.dtype}{list(want.shape)}", label)


def _assert_equal(got: object, want: object, label: str) -> None:
    if got != want:
        raise AssertionError(f"{label}: got {got}, expected {want}")
