import gzip
import io
import pickle
import subprocess
import sys
import tarfile
import tracemalloc

import numpy as np
import pytest
from model_files import BIAS, Legacy, Pir, W, dense_legacy, dense_pir, loop_legacy, loop_pir, record, varint

from pdrt.errors import ModelFormatError
from pdrt.files import limits
from pdrt.formats import load_program, load_program_from_memory


def tar_archive():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("model"))
    return buffer.getvalue()


OTHER_KINDS = {
    "checkpoint.*paddle.jit.save": pickle.dumps({"w": 1}, protocol=4),
    "Paddle Lite": b"\x02\x00v2.10" + bytes(11) + bytes(8),
    "ONNX": b"\x08\x07\x12\x07pytorch",
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 4\n",
    "gzip.*Unpack": gzip.compress(b"model"),
    "zip.*Unpack": b"PK\x03\x04" + bytes(30),
    "tar.*Pass that file": tar_archive(),
    "HTML.*download it again": b"\n<!DOCTYPE html><html>404</html>",
}


@pytest.mark.parametrize("name", ["inference.pdmodel", "inference.json", "inference.pdiparams"])
@pytest.mark.parametrize("message", [*OTHER_KINDS, "is empty"])
def test_a_file_of_another_kind_is_named_for_what_it_is(tmp_path, name, message):
    model = dense_pir() if name.endswith("json") else dense_legacy()
    (model.save(tmp_path) / name).write_bytes(OTHER_KINDS.get(message, b""))
    with pytest.raises(ModelFormatError, match=f"{name}.*{message}"):
        load_program(tmp_path)


@pytest.mark.parametrize("message", OTHER_KINDS)
def test_a_folder_with_no_program_says_what_it_holds(tmp_path, message):
    (tmp_path / "download").write_bytes(OTHER_KINDS[message])
    with pytest.raises(ModelFormatError, match=f"download is .*{message}"):
        load_program(tmp_path)


def test_swapped_files_are_named(tmp_path):
    dense_legacy().save(tmp_path)
    with pytest.raises(ModelFormatError, match="pdiparams is a Paddle parameter file"):
        load_program(tmp_path / "inference.pdiparams", tmp_path / "inference.pdmodel")


def test_a_missing_parameter_file_is_named(tmp_path):
    with pytest.raises(ModelFormatError, match=r"inference\.pdiparams does not exist"):
        load_program(dense_pir().save(tmp_path / "combined", params=None))
    (dense_legacy().save_fluid(tmp_path / "fluid") / "b").unlink()
    with pytest.raises(ModelFormatError, match="b does not exist"):
        load_program(tmp_path / "fluid")


@pytest.mark.parametrize("build", [dense_legacy, dense_pir])
def test_parameters_cut_anywhere_are_refused(build):
    program, params = build().program(), build().params()
    for length in range(len(params)):
        with pytest.raises(ModelFormatError, match="parameters"):
            load_program_from_memory(program, params[:length])


@pytest.mark.parametrize("version", [2006002, 0])
def test_a_program_cut_inside_its_blocks_is_refused(version):
    model = dense_legacy(version)
    for length in range(model.top.ByteSize()):
        with pytest.raises(ModelFormatError):
            load_program_from_memory(model.program()[:length], model.params())


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (record(BIAS) + record(W) + record(W), "bytes are left"),
        (record(W) + record(BIAS), r"'b' has shape \[3, 2\], but the program declares \[2\]"),
        (record(BIAS, shape=[-2, -1]) + record(W), "no tensor record for weight 'b'"),
        (record(BIAS, code=29) + record(W), "element type"),
    ],
)
def test_parameters_of_another_model_are_refused(params, message):
    with pytest.raises(ModelFormatError, match=message):
        load_program_from_memory(dense_legacy().program(), params)


@pytest.mark.parametrize("shape", [(2**28,), (2**62, 2**62), (2**62, 2**62, 0)])
def test_a_huge_size_is_refused_before_anything_is_allocated(shape):
    model = Legacy().feed("x").fetch("x")
    model.var("w", shape, persistable=True)
    tracemalloc.start()
    try:
        with pytest.raises(ModelFormatError, match="weight 'w'"):
            load_program_from_memory(model.program(), record(np.float32([]), shape=shape))
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_a_program_without_fetch_ops_is_not_an_inference_model():
    with pytest.raises(ModelFormatError, match=r"no fetch ops.*Export an inference model"):
        Legacy().feed("x").load()


@pytest.mark.parametrize("block", [0, 1, 2, -1])
def test_a_block_cannot_be_missing_or_its_own_body(block):
    model = loop_legacy()
    model.block = model.desc.blocks[1]
    model.op("while", {}, {}, sub_block=block)
    with pytest.raises(ModelFormatError, match=f"block {block} is missing, or"):
        model.load()


def nested_legacy(depth):
    model = Legacy().feed("x")
    for _ in range(depth):
        model.begin_block()
    for _ in range(depth):
        model.end_block("while", {}, {})
    return model.fetch("x")


def nested_pir(depth):
    model = Pir()
    model.fetch(model.data("x"))
    for _ in range(depth):
        outer, model.ops = model.ops, []
        outer.append({"#": "1.while", "A": [], "I": [], "O": [], "regions": [model.region(model.ops)]})
    return model


@pytest.mark.parametrize("nested", [nested_legacy, nested_pir])
def test_nesting_is_accepted_up_to_the_limit(nested):
    assert len(list(nested(limits.NESTING).load().graph.walk())) == limits.NESTING + 2
    with pytest.raises(ModelFormatError, match=r"nesting.*limit of 32"):
        nested(limits.NESTING + 1).load()


def test_json_nested_too_deeply_to_parse_is_refused():
    with pytest.raises(ModelFormatError, match="damaged"):
        load_program_from_memory(b'{"program":{"a":' + b"[" * 200_000, b"")


@pytest.mark.parametrize(
    ("limit", "build"),
    [
        ("OPS", dense_legacy),
        ("OPS", dense_pir),
        ("VALUES", dense_legacy),
        ("OBJECTS", dense_pir),
        ("OBJECTS", dense_legacy),
    ],
)
def test_counts_past_their_limits_are_refused(monkeypatch, limit, build):
    monkeypatch.setattr(limits, limit, 4)
    with pytest.raises(ModelFormatError, match="over pdrt's limit of 4"):
        build().load()


def test_an_oversized_program_is_refused_unread(tmp_path):
    with (dense_legacy().save(tmp_path) / "inference.pdmodel").open("ab") as file:
        file.truncate(limits.PROGRAM_BYTES + 1)
    with pytest.raises(ModelFormatError, match="size in bytes"):
        load_program(tmp_path)


def test_a_pir_value_is_not_visible_outside_its_region():
    model = loop_pir()
    model.ops[-1]["I"] = [{"%": -1}]
    with pytest.raises(ModelFormatError, match="%-1 is used where it is not defined"):
        model.load()


def test_a_weight_that_is_not_a_tensor_is_named():
    model = dense_legacy()
    model.var("vocab", persistable=True).type.type = 27
    with pytest.raises(ModelFormatError, match="'vocab' is stored as VOCAB"):
        model.load()


_UNDER_A_CAP = """
import resource, sys, pdrt.formats
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 200_000_000,) * 2)
for path in sys.argv[1:]:
    try:
        pdrt.formats.load_program(path)
    except (pdrt.errors.ModelFormatError, pdrt.errors.OutOfMemoryError) as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space as Linux does")
def test_files_that_would_swell_in_memory_are_refused_under_a_cap(tmp_path):
    empty_ops = b"\x08\x00" + b"\x22\x00" * (limits.OBJECTS + 1)
    (tmp_path / "a").write_bytes(b"\x0a" + varint(len(empty_ops)) + empty_ops)
    (tmp_path / "b").write_bytes(b'{"program":{"a":[' + b"{}," * limits.OBJECTS + b"0]}}")
    model = Legacy().feed("x").fetch("x")
    model.var("w", (2**27,), persistable=True)
    with (model.save(tmp_path / "c") / "inference.pdiparams").open("wb") as file:
        file.truncate(file.write(record(np.float32([]), shape=(2**27,))) + 2**29)
    printed = subprocess.check_output([sys.executable, "-c", _UNDER_A_CAP, *sorted(tmp_path.iterdir())], text=True)
    legacy, pir, weights = printed.splitlines()
    assert "number of objects" in legacy and "number of objects" in pir and "not enough memory" in weights
