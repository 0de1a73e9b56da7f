import itertools
import time

import numpy as np
import pytest
from cpu_harness import guarded_array
from threadpoolctl import threadpool_info, threadpool_limits

from pdrt import plugins
from pdrt.plugins import threads
from pdrt.plugins.recycling import Recycler
from pdrt_backends.numpy.native import oversubscription, target
from pdrt_backends.numpy.native.arena import ArenaSession
from pdrt_backends.numpy.native.standalone import copier


@pytest.mark.parametrize(
    ("membership", "files", "quotas"),
    [
        ("0::/pod/app", {"pod/app/cpu.max": "max 100000", "pod/cpu.max": "250000 100000"}, [3]),
        ("0::/", {"cpu.max": "50000 100000"}, [1]),
        (
            "3:cpu,cpuacct:/job\n2:memory:/job",
            {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"},
            [2],
        ),
        ("4:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "400000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, [4]),
        ("4:cpuacct,cpu:/", {"cpu,cpuacct/cpu.cfs_quota_us": "300000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, [3]),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
    ],
)
def test_cgroup_quotas_are_read_in_both_versions(tmp_path, membership, files, quotas):
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert threads.cgroup_quotas(tmp_path, tmp_path / "membership") == quotas


@pytest.mark.parametrize(("asked", "used"), [(1, 1), (3, 3), (10, 4), (None, 4)])
def test_threads_are_capped_at_the_usable_cores(monkeypatch, asked, used):
    monkeypatch.setattr("pdrt_backends.numpy.backend.usable_cores", lambda: 4)
    backend = plugins.installed().open_backend(plugins.Options(threads=asked))
    assert backend.threads == used


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if "numpy" in each["filepath"]}


def test_blas_obeys_the_limit_and_is_left_as_it_was_found():
    np.ones((2, 2)) @ np.ones((2, 2))
    if not blas_threads():
        pytest.skip("this NumPy's BLAS has no thread control")
    with threadpool_limits(2):
        assert threads.blas_limit.call(1, blas_threads) == {1}
        with pytest.raises(ZeroDivisionError):
            threads.blas_limit.call(1, lambda: 1 / 0)
        assert blas_threads() == {2}


@pytest.mark.parametrize("size", [5, (3 << 20) + 7])
@pytest.mark.parametrize("step", [1, 2])
def test_a_handle_copy_shared_among_threads_is_whole_and_stays_in_bounds(size, step):
    source = np.random.default_rng(0).integers(0, 256, size * step, np.uint8)[::step]
    copy = guarded_array(source.shape, np.uint8, at_end=True)
    copier(target.host(), 3)(copy, source)
    assert (copy == source).all()


def test_shrinking_frees_only_an_arena_that_the_latest_run_hardly_used():
    session, freed = ArenaSession(Recycler()), []
    for size in 100 << 20, 60 << 20, 1 << 20, 1 << 20, 1 << 10:
        with session:
            assert len(session.reserve(size)) >= size
        freed.append(session.shrink() >> 20)
    assert freed == [0, 0, 125, 0, 0]


@pytest.mark.parametrize(("cpu", "preemptions", "with_workers"), [(0.5, 50, False), (0.95, 50, True), (0.5, 0, True)])
def test_workers_pause_only_when_the_caller_is_often_and_long_preempted(monkeypatch, cpu, preemptions, with_workers):
    monkeypatch.setattr(oversubscription, "_preemptions", itertools.count(0, preemptions).__next__)
    watcher, asked = oversubscription.Oversubscription(), []
    watcher.record(time.perf_counter(), 1000, 1000 * cpu)
    watcher.run(asked.append)
    assert asked == [with_workers]
