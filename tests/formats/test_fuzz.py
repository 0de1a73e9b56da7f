"""Mutated models either load, and can then be cleaned, printed and saved, or give a ModelFormatError."""

import contextlib
import io
import json
import os
import random

import pytest
from model_files import dense_legacy, dense_pir, loop_legacy, loop_pir, mutated_bytes

from pdrt.analysis import Analyzer, Argument, view
from pdrt.errors import ModelFormatError, UnsupportedError
from pdrt.formats import load_program_from_memory
from pdrt.formats.save import serialize
from pdrt.graph.printers import GraphvizPrinter, TextPrinter

MUTATIONS = int(os.environ.get("PDRT_FUZZ_MUTATIONS", 400))
ODD_JSON = [None, True, 0, -1, 3, 2**70, 1.5, float("inf"), "", "p", "1.data", "\ud800", [], [[]], [0], {}, {"#": "p"}]


def places(item):
    if isinstance(item, dict | list):
        for key in list(item) if isinstance(item, dict) else range(len(item)):
            yield item, key
            yield from places(item[key])


def mutated_json(data, rng):
    document = json.loads(data)
    everywhere = list(places(document))
    (container, key), (other, other_key) = rng.sample(everywhere, 2)
    if rng.random() < 0.2:
        del container[key]
    else:
        container[key] = rng.choice([*ODD_JSON, *[json.loads(json.dumps(other[other_key]))] * 5])
    return json.dumps(document).encode()


def use(program):
    argument = Argument(program=program, passes=["infer_clean_graph_pass", "fc_fuse_pass"])
    Analyzer().run(argument)
    for printer in TextPrinter(), GraphvizPrinter():
        printer.print(view(argument), io.TextIOWrapper(io.BytesIO(), "utf-8"))
    with contextlib.suppress(UnsupportedError):
        serialize(argument.transformed_program)


@pytest.mark.parametrize("build", [dense_legacy, loop_legacy, dense_pir, loop_pir])
def test_a_mutated_model_loads_or_gives_a_format_error(build):
    model, rng, loaded = build(), random.Random(0), 0
    program, params = model.program(), model.params()
    mutate = mutated_json if model.suffix == ".json" else mutated_bytes
    for _ in range(MUTATIONS):
        files = (mutate(program, rng), params) if rng.random() < 0.8 else (program, mutated_bytes(params, rng))
        try:
            read = load_program_from_memory(*files)
        except ModelFormatError:
            continue
        use(read)
        loaded += 1
    assert 0 < loaded < MUTATIONS
