"""Helper processes share out the compiling, and nothing depends on them."""

import time

import pytest

from pdrt_backends.numpy.jit import emit_objects, library
from pdrt_backends.numpy.native.target import host

SOURCES = [f"define i64 @entry() {{ ret i64 {number} }}" for number in range(150)]


@pytest.mark.parametrize("interpreter", ["real", "absent", "failing"])
def test_the_codes_are_the_same_whoever_makes_them(monkeypatch, interpreter):
    alone, made_here, object_code = library._compile(SOURCES, host(), 1), [], emit_objects.object_code

    def slowly(*job):
        made_here.append(time.sleep(0.05 * (interpreter == "real")))
        return object_code(*job)

    monkeypatch.setattr(library, "_SOURCE_WORTH_A_HELPER", 1)
    monkeypatch.setattr(emit_objects, "object_code", slowly)
    if interpreter != "real":
        monkeypatch.setattr(library, "python_executable", lambda: "false" if interpreter == "failing" else "/absent")
    assert library._compile(SOURCES, host(), 3) == alone
    assert (len(made_here) < len(SOURCES)) == (interpreter == "real")
