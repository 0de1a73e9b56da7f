"""Each test has a process of its own, since the stand-in takes over `import paddle`."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from model_files import dense_legacy

import pdrt
from pdrt.cli import main

WORKER = """
    import multiprocessing, sys

    def version():
        import paddle
        return paddle.inference.Config.__module__

    if __name__ == "__main__":
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(pool.apply(version), sys.argv[1:])
        sys.exit(7)
"""


@pytest.fixture
def python(tmp_path):
    """Runs Python in a scratch folder, where a package stands for an installed Paddle."""
    (tmp_path / "site" / "paddle").mkdir(parents=True)
    (tmp_path / "site" / "paddle" / "__init__.py").write_text("real = True")
    variables = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(tmp_path / "site"), str(Path(pdrt.__file__).parents[1])])
    }

    def run(*words, status=0):
        command = [sys.executable, *map(textwrap.dedent, words)]
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stdout.splitlines()

    return run


def test_a_program_written_for_paddle_runs(python, tmp_path):
    dense_legacy().save(tmp_path)
    program = """
        import importlib.util, sys, pdrt.compat
        pdrt.compat.install()
        print(importlib.util.find_spec("paddle").name, "paddle" in sys.modules)
        import paddle
        from paddle.inference import Config, create_predictor
        from paddle.fluid.core import AnalysisConfig
        paddle.enable_static()
        predictor = create_predictor(Config("inference.pdmodel", "inference.pdiparams"))
        (y,) = predictor.run([paddle.to_tensor([[1.0, 2, 3]])])
        print(isinstance(y, paddle.Tensor), isinstance(y.numpy(), paddle.Tensor), y.numpy().tolist())
        has_gpu = paddle.device.cuda.device_count() > 0
        print(has_gpu == paddle.is_compiled_with_cuda() == (paddle.get_device() != "cpu"))
    """
    assert python("-c", program) == ["paddle False", "True False [[0.0, 23.0]]", "True"]


INSTALLED = """
        import pdrt.compat
        pdrt.compat.install()
        import paddle
"""


def test_names_that_never_run_may_be_imported_subclassed_and_decorated_with(python):
    program = """
        import abc, copy, typing
        import paddle.nn.functional as F
        from paddle import nn, ParamAttr
        from paddle.optimizer.lr import LRScheduler

        zeros = nn.initializer.Constant(0.0)
        paddle.fluid.Executor(paddle.fluid.CPUPlace())

        class Schedule(LRScheduler, abc.ABC): ...

        class Net(nn.Layer, metaclass=type("Meta", (type(nn.Layer),), {})):
            @paddle.jit.to_static(input_spec=[paddle.static.InputSpec([1])])
            @paddle.jit.not_to_static
            def forward(self, x: typing.Optional[nn.Conv2D], y: nn.ReLU | None = nn.ReLU()): ...

        @paddle.no_grad()
        def answer():
            with paddle.no_grad():
                return 42

        print(answer(), issubclass(Schedule, LRScheduler), isinstance(1, nn.ReLU), copy.deepcopy(F.relu) is F.relu)
    """
    assert python("-c", INSTALLED + program) == ["42 True False True"]


def test_computing_with_a_placeholder_raises_and_names_it(python):
    uses = {
        "paddle.matmul(1, 2)": "paddle.matmul",
        "paddle.rand([2])\ndef later(): ...": "paddle.rand",
        "paddle.nn.Layer()": "paddle.nn.Layer",
        "class Net(paddle.nn.Layer): ...\nNet()(1)": "Net, a paddle.nn.Layer,",
        "class Step(paddle.optimizer.SGD): ...\nStep()": "paddle.optimizer.SGD",
        "@paddle.jit.to_static\ndef f(): ...\nf()": "The result of paddle.jit.to_static",
        "paddle.fluid.Executor(None).run()": "The result of paddle.fluid.Executor.run",
        "paddle.inference.Confg": "paddle.inference.Confg",
        "import paddle.inference.wrapper.x": "paddle.inference.wrapper",
        "list(paddle.io.DataLoader([1], shuffle=True))": "Shuffling in paddle.io",
    }
    for use in "if X: pass", "X == 3", "'a' != X", "X < 1", "2 * X", "list(X)", "float(X)", "X[0]", "with X: pass":
        uses[use.replace("X", "paddle.pi")] = "paddle.pi"
    uses |= {"f'{paddle.pi}'": "paddle.pi", "import numpy; numpy.ones(1) + paddle.pi": "paddle.pi"}
    program = f"""
        for code in {list(uses)!a}:
            try:
                exec(code)
            except pdrt.Error as error:
                print(str(error).partition(" is not available")[0])
    """
    assert python("-c", INSTALLED + program) == list(uses.values())


def test_a_feature_test_finds_no_placeholder_even_after_its_use(python):
    program = """
        import contextlib, importlib.util
        import paddle.incubate.nn
        from paddle import einsum, nn
        print(hasattr(paddle, "einsum"), hasattr(paddle, "incubate"), hasattr(nn, "ReLU"), getattr(nn, "Layer", None))
        for attempt in "from paddle import einsum", "from paddle.incubate import nn", "import paddle.sparse", "nn.ReLU":
            exec(f"try: {attempt}\\nexcept (ImportError, AttributeError): print('absent')")
        with contextlib.suppress(ImportError):
            print(importlib.util.find_spec("paddle.audio"))
        try:
            from paddle.new import name
        except ImportError:
            from paddle.old import name
        print(repr(name))
    """
    absent = ["False False False None", *["absent"] * 4]
    assert python("-c", INSTALLED + program) == [*absent, "<placeholder for paddle.old.name>"]


@pytest.mark.parametrize("start", [["-c", INSTALLED], ["-m", "pdrt", "exec", "python", "-c", ""]])
def test_an_installation_check_passes(python, start):
    program = """
        import importlib.metadata
        version = importlib.metadata.version("paddlepaddle")
        import paddle
        print(version == paddle.__version__)
        paddle.utils.run_check()
    """
    is_same, verdict = python(*start[:-1], start[-1] + program)
    assert is_same == "True" and "works on the CPU" in verdict


def test_batches_reach_a_loaded_model(python, tmp_path):
    dense_legacy().save(tmp_path)
    program = """
        import numpy as np
        model = paddle.jit.load("inference")
        samples = [(np.float32([1, 2, 3]), {"name": name, "size": 3}) for name in "abc"]
        for x, about in paddle.io.DataLoader(samples, batch_size=2, num_workers=0):
            print(model(x).tolist(), about["name"], about["size"].tolist())
        print("relu" in [op.type for op in model.program().blocks[0].ops])
    """
    batches = ["[[0.0, 23.0], [0.0, 23.0]] ['a', 'b'] [3, 3]", "[[0.0, 23.0]] ['c'] [3]"]
    assert python("-c", INSTALLED + program) == [*batches, "True"]


def test_an_installed_paddle_is_left_alone_unless_install_comes_first(python):
    program = """
        import pdrt.compat, pdrt.inference, paddle
        try:
            pdrt.compat.install()
        except pdrt.Error as error:
            print(paddle.real, "imported already" in str(error))
    """
    assert python("-c", program) == ["True True"]


@pytest.mark.parametrize("how", [["job.py"], ["-m", "job"], ["--", "python", "job.py"]])
def test_exec_reaches_spawned_workers_and_passes_on_arguments_and_status(python, tmp_path, how):
    (tmp_path / "job.py").write_text(textwrap.dedent(WORKER))
    printed = python("-m", "pdrt", "exec", *how, "-m", "a b", "--help", "$HOME", status=7)
    assert printed == ["pdrt.inference.config ['-m', 'a b', '--help', '$HOME']"]


def test_exec_names_what_it_cannot_find(capsys):
    assert main(["exec", "no-such-program"]) == 1
    assert "no-such-program is neither a script nor a command" in capsys.readouterr().err
