"""On a real local Ray. `make test-ray` runs this in an environment of its own."""

import os
import re
import signal
from pathlib import Path

os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # The second means loopback.
os.environ |= {"RAY_worker_niceness": "0"}  # Otherwise workers starve on a busy machine.

import numpy as np
import pytest
import ray
from digits import DIGITS, pictures, scores
from ocr_pages import letters, models, page, sentences

import pdrt
from pdrt.ray import BatchPredictor

X = pictures(0, 64)


@pytest.fixture(scope="module", autouse=True)
def cluster(tmp_path_factory):
    models()  # Before HOME moves.
    # Without this file Ray asks the clouds' metadata addresses where it runs, even with usage reporting off.
    os.environ["HOME"] = str(home := tmp_path_factory.mktemp("home"))
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    ray.init("local", num_cpus=3, include_dashboard=False, object_store_memory=100 << 20, _node_ip_address="127.0.0.1")
    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
    yield
    ray.shutdown()


def assert_equals_one_process(predictor, *arguments):
    rows = ray.data.from_items([{"id": at, "picture": x} for at, x in enumerate(X)], override_num_blocks=8)
    answered = rows.map_batches(
        predictor,
        fn_constructor_args=arguments,
        fn_constructor_kwargs={"columns": {"x": "picture"}},
        batch_size=8,
        compute=ray.data.ActorPoolStrategy(size=2),
        num_cpus=1,
    )
    found = sorted(answered.take_all(), key=lambda row: row["id"])
    assert [row["id"] for row in found] == list(range(len(X)))
    np.testing.assert_array_equal([row["fetch_name_0"] for row in found], scores(pdrt.load(DIGITS), X))


def test_a_model_sent_by_value_gives_the_answers_of_one_process():
    assert_equals_one_process(BatchPredictor, pdrt.load(DIGITS, threads=1))


def test_answers_are_the_same_when_an_actor_is_killed_midway(tmp_path):
    class Doomed(BatchPredictor):
        def __call__(self, batch):
            if 32 in batch["id"] and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return super().__call__(batch)

    assert_equals_one_process(Doomed, str(DIGITS))
    assert (tmp_path / "killed").exists()


def test_the_manuals_reader_reads_a_set_of_files(tmp_path, monkeypatch):
    (manual := tmp_path / "scans").mkdir()
    for seed in range(6):
        page(sentences(3, seed)).save(manual / f"{seed}.png")
    (manual / "bad.png").write_text("no picture")
    text = (Path(__file__).parents[2] / "docs" / "ocr.md").read_text(encoding="utf-8")
    (example,) = re.findall("(?s)```python\n(import os.*?)```", text)
    monkeypatch.chdir(tmp_path)
    exec(example, names := {"detector": str(models()["det"]), "recognizer": str(models()["rec"])})
    *rows, bad = sorted(names["pages"].take_all(), key=lambda row: row["path"])
    assert [letters(row["text"].splitlines()) for row in rows] == [letters(sentences(3, seed)) for seed in range(6)]
    assert "cannot be read as a picture" in bad["error"]


def test_the_manuals_example_holds(monkeypatch):
    root = Path(__file__).parents[2]
    monkeypatch.chdir(root)
    (example,) = re.findall("(?s)```python\n(.*?)```", (root / "docs" / "production.md").read_text(encoding="utf-8"))
    exec(example, names := {})
    assert names["answers"].count() == 100
