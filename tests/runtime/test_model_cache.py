"""A compiled model is found again exactly when nothing that went into it has changed."""

import os
import pickle
import shutil
import sys

import numpy as np
import pytest
from digits import DIGITS, output_of, pictures, scores, script
from model_files import BIAS, DENSE_OF_X, Legacy, X, dense_legacy, dense_pir

import pdrt
import pdrt.testing
from pdrt import analysis, cache
from pdrt.compiled import encoding
from pdrt.compiled.records import Port
from pdrt.inference import Config, create_predictor

LAYOUTS = {
    "pdmodel": lambda model, folder: model.save(folder),
    "fluid": lambda model, folder: model.save_fluid(folder),
}


def answer(folder, **options):
    return scores(pdrt.load(folder, **options), X).tolist()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("change", ["weight", "program"])
def test_a_changed_file_never_meets_its_old_form_whatever_its_size_and_time(tmp_path, compiles, layout, change):
    model, folder = dense_legacy(), tmp_path / "model"
    assert answer(LAYOUTS[layout](model, folder)) == answer(folder, threads=1) == DENSE_OF_X.tolist()
    assert len(compiles) == 1
    before = {path: path.stat() for path in folder.iterdir()}
    if change == "weight":
        model.weights["b"] = BIAS + np.float32([0, 1])
    else:
        model.top.ops[-2].type = "ceil"
    LAYOUTS[layout](model, folder)
    for path, status in before.items():
        assert path.stat().st_size == status.st_size
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert answer(folder) == ([[0, 24], [9.5, 0]] if change == "weight" else [[-7, 23], [10, -5]])


def test_each_choice_that_affects_compiling_has_its_own_entry(tmp_path, compiles, monkeypatch):
    folder = str(dense_pir().save(tmp_path / "model"))
    choices = [
        lambda config: None,
        lambda config: config.switch_ir_optim(False),
        lambda config: config.delete_pass("simplify_pass"),
        lambda config: config.pass_builder().append_pass("simplify_pass"),
        lambda config: config.disable_compiled_kernels(),
        lambda config: config.enable_mkldnn_int8(),
        lambda config: config.enable_mkldnn_int8({"conv2d"}),
    ]
    for choose in choices * 2:
        choose(config := Config(folder))
        assert create_predictor(config).run([X])[0].numpy().tolist() == DENSE_OF_X.tolist()
    assert len(compiles) == len(choices)
    if "avx2" in pdrt.load(folder).engine.backend.target.features:
        monkeypatch.setenv("PDRT_MAX_ISA", "sse")
        assert (answer(folder), len(compiles)) == (DENSE_OF_X.tolist(), len(choices) + 1)


def test_a_pass_of_the_program_itself_is_run_each_time(tmp_path, compiles):
    config, seen = Config(str(dense_pir().save(tmp_path / "model"))), []
    config.pass_builder().append_pass("own_pass")
    analysis.register_pass("own_pass", seen.append, "core")
    try:
        create_predictor(config), create_predictor(config)
    finally:
        analysis.PASSES.unregister("own_pass")
    assert len(seen) == 2


def test_a_model_from_memory_is_never_written_to_disk(cache_folder):
    """That is how encrypted models are loaded."""
    model, config = dense_legacy(), Config()
    config.set_model_buffer(model.program(), len(model.program()), model.params(), len(model.params()))
    create_predictor(config)
    assert not cache_folder.exists()


def test_a_model_too_large_for_the_cache_simply_compiles(tmp_path, compiles, cache_folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_MODEL_BYTES", 100)
    folder = dense_pir().save(tmp_path / "model")
    assert answer(folder) == answer(folder) == DENSE_OF_X.tolist()
    assert (len(compiles), cache_folder.exists()) == (2, False)


def test_the_cache_of_models_stays_within_its_bound(tmp_path, cache_folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_MODEL_BYTES", 50_000)
    model = dense_legacy()
    for number in range(12):
        model.weights["b"] = BIAS + number
        assert pdrt.load(model.save(tmp_path / "model")).engine.is_cached
    assert 0 < sum(entry.stat().st_size for entry in cache_folder.iterdir()) <= 50_000


@pytest.mark.parametrize("width", [8, 1 << 19])
def test_a_loaded_model_outlives_its_files_and_the_cache(tmp_path, cache_folder, width):
    built = Legacy().feed("x")
    built.weight("w", np.ones((3, width), "float32"))
    built.op("matmul_v2", {"X": "x", "Y": "w"}, "product")
    built.op("squeeze2", "product", "y", axes=[])
    folder = built.fetch("y").save(tmp_path / "model")
    pdrt.load(folder)
    model = pdrt.load(folder)
    for path in folder.iterdir():
        path.write_bytes(bytes(path.stat().st_size))
    shutil.rmtree(cache_folder)
    for each in model, pickle.loads(pickle.dumps(model)):
        assert [each(x)["y"][..., -1].tolist() for x in (X, X[:1])] == [[6, 1], 6]


@pytest.mark.parametrize("family", pdrt.testing.families())
def test_recorded_programs_come_back_from_the_cache_bit_for_bit(tmp_path, compiles, family):
    def answers(model, case):
        runs = (model(*(pdrt.LoDTensor(*tensor) for tensor in run.inputs)) for run in case.runs)
        return pickle.dumps(
            [
                [
                    each.tolist() if hasattr(each, "tolist") else (each.data.tolist(), each.lod)
                    for each in outputs.values()
                ]
                for outputs in runs
            ]
        )

    step = int(os.environ.get("PDRT_TEST_EVERY", 9))
    for number, case in enumerate(pdrt.testing.cases(family)[::step]):
        (folder := tmp_path / str(number)).mkdir()
        path = case.save(folder)
        fresh = pdrt.Model(pdrt.runtime.Engine(pdrt.formats.load_program(path), pdrt.runtime.Settings()))
        want, _ = answers(fresh, case), answers(pdrt.load(path), case)
        compiles.clear()
        got = answers(pdrt.load(path), case)
        assert not compiles, case
        assert got == want or want != answers(fresh, case), case  # The latter draws random numbers.


def test_a_warm_start_imports_nothing_that_compiles(tmp_path):
    source = """
        import pdrt.inference
        pdrt.inference.create_predictor(pdrt.inference.Config(str(DIGITS))).run([pictures(0)])
        print(scores(pdrt.load(DIGITS), pictures(0)).tobytes().hex())
        heavy = "pdrt.formats", "pdrt.lowering", "pdrt.passes", "pdrt.analysis", "pdrt.compiler", "google.protobuf"
        print(*(name for name in sys.modules if name.startswith((*heavy, "pdrt_backends.numpy.jit"))))
    """
    cold, warm = (output_of(script(source), env=os.environ | {"PDRT_CACHE_DIR": str(tmp_path)}) for _ in range(2))
    assert "pdrt.lowering" in cold
    assert warm.split() == [cold.split()[0]] == [scores(pdrt.load(DIGITS), pictures(0)).tobytes().hex()]


def test_no_size_function_lives_where_a_warm_start_must_not_look():
    import ast
    from pathlib import Path

    source = Path(pdrt.__file__).parents[1]
    for folder in "pdrt/lowering", "pdrt/passes", "pdrt/compiler", "pdrt_backends/numpy/jit":
        for path in (source / folder).rglob("*.py"):
            nodes = list(ast.walk(ast.parse(path.read_bytes())))
            local = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
            calls = (node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "apply")
            assert not local & {getattr(each, "id", "") for call in calls for each in ast.walk(call.args[0])}, path


def test_every_kind_of_data_survives_encoding():
    arrays = [np.arange(6, dtype="int8").reshape(2, 3).T, np.zeros((0, 2)), np.array(1.5, "float16")]
    item = (None, True, 2**70, -0.0, '\udc80"', 1j, [1, (2,)], {"a": np.dtype("bool")}, np.float32(2), max, *arrays)
    parts = encoding.encode(Port("name", item, (), 0), ["pdrt"])
    decoded = encoding.decode(np.frombuffer(b"".join(parts), np.uint8), ["pdrt"])
    assert repr(decoded) == repr(Port("name", item, (), 0))


@pytest.mark.parametrize("item", [lambda: 0, os.system, object(), np.array([None]), sys.exit])
def test_nothing_but_data_and_our_own_functions_is_encoded(item):
    with pytest.raises(encoding.NotData):
        encoding.encode([item], ["pdrt"])
