"""tools/test_emulated.sh runs these on other processors, and names the features that pdrt must find there."""

import os

import numpy as np
from digits import DIGITS, pictures

import pdrt
from pdrt.formats import load_program
from pdrt.plugins import Options
from pdrt.runtime import Engine, Settings
from pdrt.testing import assert_matches
from pdrt_backends.numpy.native import target


def test_the_compiled_kernels_of_this_processor_agree_with_the_plain_ones():
    if expected := os.environ.get("PDRT_EXPECTED_FEATURES"):
        assert target.host().features == set(expected.split())
    model, plain = pdrt.load(DIGITS), Engine(load_program(DIGITS), Settings(Options(compiled=False)))
    for x in pictures(0, 1), pictures(1, 9, 37, 50):
        assert_matches(*model(x).values(), plain.run([x])[0][0])


def test_a_profile_gives_time_to_native_kernels():
    engine, profile = pdrt.load(DIGITS).engine.profiled()
    engine.run([pictures(0, 8)])
    timed = profile.slowest_first()
    assert sum(record.op == "conv" and "plain" not in record.kernel for record in timed) == 3
    assert np.isfinite([record.seconds for record in timed]).all()
