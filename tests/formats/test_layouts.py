import json
import os
import subprocess
import sys

import numpy as np
import pytest
from model_files import Legacy, W, dense_legacy, dense_pir, record

from pdrt.errors import ArgumentTypeError, ModelFormatError
from pdrt.formats import load_program, load_program_desc


def assert_is_dense(program):
    np.testing.assert_array_equal(program.weights["w"].constant, W)


@pytest.mark.parametrize(
    ("build", "program", "params"),
    [
        (dense_legacy, "inference.pdmodel", "inference.pdiparams"),
        (dense_legacy, "model", "params"),
        (dense_legacy, "__model__", "__params__"),
        (dense_legacy, "__model__", "params"),
        (dense_legacy, "net.v2.pdmodel", "net.v2.pdiparams"),
        (dense_pir, "model.json", "model.pdiparams"),
        (dense_pir, "renamed.pdmodel", "renamed.pdiparams"),
        (dense_legacy, "renamed.json", "renamed.pdiparams"),
    ],
)
def test_a_model_opens_by_folder_file_or_prefix(tmp_path, build, program, params):
    build().save(tmp_path, program, params)
    for path in tmp_path, tmp_path / program, str(tmp_path / program).removesuffix(".json").removesuffix(".pdmodel"):
        assert_is_dense(load_program(path))


def test_files_of_any_name_open_when_both_are_named(tmp_path):
    dense_legacy().save(tmp_path, "graph.bin", "weights.bin")
    assert_is_dense(load_program(tmp_path / "graph.bin", tmp_path / "weights.bin"))


def test_a_fluid_folder_has_a_file_for_each_weight(tmp_path):
    model = dense_legacy()
    model.weight("layer/gain@1", [2.0])
    program = load_program(model.save_fluid(tmp_path))
    assert_is_dense(program)
    assert program.weights["layer/gain@1"].constant.tolist() == [2]


def test_a_fluid_weight_may_have_the_name_of_a_combined_file(tmp_path):
    model = dense_legacy()
    model.weight("params", [2.0])
    assert_is_dense(load_program(model.save_fluid(tmp_path)))


@pytest.mark.parametrize("params", [None, "", "absent.pdiparams"])
def test_a_model_without_weights_needs_no_parameter_file(tmp_path, params):
    Legacy().feed("x").fetch("x").save(tmp_path)
    assert load_program(tmp_path, params and tmp_path / params).output_names == ["x"]


def test_extra_files_and_one_nested_folder_are_looked_past(tmp_path):
    inner = dense_pir().save(tmp_path / "det_infer")
    dense_legacy().save(inner)
    dense_legacy().save(inner, "_optimized.pdmodel", None)
    for name, text in {"config.json": '{"a": 1}', "list.json": "[1]", "._inference.json": "x", "a.yml": ""}.items():
        (inner / name).write_text(text)
    (tmp_path / "det_infer.tar").write_bytes(bytes(257) + b"ustar")
    (tmp_path / "__MACOSX").mkdir()
    assert load_program(tmp_path).label == str(inner / "inference.json")


def test_json_may_have_a_bom_crlf_and_indentation(tmp_path):
    model = dense_pir()
    text = "\n" + json.dumps(model.document, indent=2)
    (model.save(tmp_path) / "inference.json").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert_is_dense(load_program(tmp_path))


def test_odd_paths_and_weight_names_work_in_the_c_locale(tmp_path):
    model = dense_legacy()
    model.weight("权重", [1.0])
    folder = model.save_fluid(tmp_path / "my 模型 🙂")
    code = "import sys; from pdrt.formats import load_program; print(len(load_program(sys.argv[1]).weights))"
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert subprocess.check_output([sys.executable, "-c", code, folder], env=env, text=True) == "3\n"


def test_two_models_in_one_folder_are_listed(tmp_path):
    dense_legacy().save(tmp_path, "det.pdmodel", "det.pdiparams")
    dense_pir().save(tmp_path, "rec.json", "rec.pdiparams")
    with pytest.raises(ModelFormatError, match=r"several models: det\.pdmodel, rec\.json"):
        load_program(tmp_path)


def test_a_folder_of_model_folders_lists_them(tmp_path):
    dense_legacy().save(tmp_path / "det")
    dense_legacy().save(tmp_path / "rec")
    with pytest.raises(ModelFormatError, match="det, rec"):
        load_program(tmp_path)


def link(path, target):
    path.symlink_to(target)
    if not os.path.lexists(path):
        pytest.skip("wine makes no symbolic links")


@pytest.mark.parametrize("name", ["../outside", "a/../../outside", "..\\outside", "link/outside", "ABSOLUTE"])
def test_a_weight_name_cannot_lead_out_of_the_folder(tmp_path, name):
    (tmp_path / "outside").write_bytes(record(np.float32([1])))
    model = Legacy().feed("x").fetch("x")
    model.weight(name.replace("ABSOLUTE", str(tmp_path / "outside")), [1.0])
    folder = model.save(tmp_path / "model", "__model__", None)
    if name.startswith("link"):
        link(folder / "link", tmp_path)
    with pytest.raises(ModelFormatError, match="outside the model's folder"):
        load_program(folder)


def test_a_folder_of_links_into_a_download_cache_opens(tmp_path):
    (tmp_path / "snapshot").mkdir()
    for blob in dense_legacy().save_fluid(tmp_path / "blobs").iterdir():
        link(tmp_path / "snapshot" / blob.name, blob)
    assert_is_dense(load_program(tmp_path / "snapshot"))


@pytest.mark.parametrize("path", ["", "absent", "a\0b", "x" * 5000])
def test_a_path_that_names_nothing_says_so(path, tmp_path, monkeypatch):
    monkeypatch.chdir(dense_legacy().save(tmp_path))
    with pytest.raises(ModelFormatError, match="does not exist"):
        load_program(path)


def test_a_path_of_the_wrong_type_is_refused():
    with pytest.raises(ArgumentTypeError, match="int"):
        load_program(3)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused_without_waiting_on_it(tmp_path):
    os.mkfifo(dense_legacy().save(tmp_path, params=None) / "inference.pdiparams")
    with pytest.raises(ModelFormatError, match="not a regular file"):
        load_program(tmp_path)


def test_the_program_desc_loads_without_its_weights(tmp_path):
    model = dense_legacy()
    assert load_program_desc(model.save(tmp_path / "a", params=None)) == model.desc
    with pytest.raises(ModelFormatError, match="PIR"):
        load_program_desc(dense_pir().save(tmp_path / "b"))
