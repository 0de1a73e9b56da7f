"""Whole processes on one cache."""

import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from digits import DIGITS, output_of, pictures, scores, script

import pdrt

SERVE = """
    import os
    from pdrt_backends.numpy.jit import library

    def load_as_nobody(*entry, load=pdrt.cache.load):  # That user may be unable to read Python itself.
        os.seteuid(65534)
        try:
            return load(*entry)
        finally:
            os.seteuid(0)

    if len(sys.argv) > 1:
        pdrt.cache.load = load_as_nobody
    print(scores(pdrt.load(DIGITS), pictures(0)).tobytes().hex(), library.compilations)
"""


def using(folder):
    return os.environ | {"PDRT_CACHE_DIR": str(folder)}


def compilations(printed):
    """How many kernels a process compiled, given that its answer was right."""
    answer, count = printed.split()
    assert answer == scores(pdrt.load(DIGITS), pictures(0)).tobytes().hex()
    return int(count)


def serve(folder, *arguments):
    return compilations(output_of(script(SERVE, *arguments), env=using(folder)))


@pytest.fixture(scope="module")
def warm():
    with tempfile.TemporaryDirectory() as folder:  # Other users cannot reach pytest's folders.
        output_of([sys.executable, "-m", "pdrt", "warm", DIGITS, "--threads", "1"], env=using(folder))
        yield Path(folder)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_a_cache_filled_for_an_image_starts_warm_read_only_and_for_another_user(warm):
    subprocess.run(["chmod", "-R", "a+rX,a-w", warm], check=True)
    try:
        assert serve(warm, *["as another user"] * (os.geteuid() == 0)) == 0
    finally:
        subprocess.run(["chmod", "-R", "u+w", warm], check=True)


def test_a_damaged_cache_gives_right_answers_and_mends_itself(warm, tmp_path):
    folder = shutil.copytree(warm, tmp_path / "cache")
    *entries, other = sorted(folder.glob("*/*"))
    damages = itertools.cycle([lambda data: data[:100], lambda data: data[::-1], lambda data: other.read_bytes()])
    for entry, damage in zip([*entries, other], damages):
        entry.write_bytes(damage(entry.read_bytes()) + b"!")
    assert serve(folder) > 0
    assert serve(folder) == 0


def test_a_cache_that_cannot_be_written_only_costs_time_but_fails_the_warm_command(tmp_path):
    (tmp_path / "file").touch()
    assert serve(tmp_path / "file") > 0
    command = [sys.executable, "-m", "pdrt", "warm", DIGITS]
    done = subprocess.run(command, env=using(tmp_path / "file"), capture_output=True, text=True)
    assert (done.returncode, "PDRT_CACHE_DIR" in done.stderr) == (1, True)


def test_processes_fill_one_cache_together_while_one_is_killed(tmp_path):
    def start():
        return subprocess.Popen(script(SERVE), env=using(tmp_path), stdout=subprocess.PIPE, text=True)

    with start() as victim, start() as first, start() as second:
        while victim.poll() is None and not any(tmp_path.glob("cpu/*")):
            time.sleep(0.002)
        victim.kill()
        assert sum(compilations(each.communicate()[0]) for each in (first, second)) > 0
    assert serve(tmp_path) == 0
