"""What users stored with format version 1. The files beside this one were written by commit 58d59ed."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from digits import scores
from model_files import DENSE_OF_X, X

import pdrt

FOLDER = Path(__file__).parent / "version1"
PICTURE = np.sin(np.arange(3 * 32 * 32)).reshape(1, 3, 32, 32).astype("float32")
ANSWER = [[0.149542, -0.666899, -0.180549, 0.453277]]
"""Worked out from the weights in float64."""


def test_pickled_models_open_with_their_options_and_can_be_pickled_again():
    legacy, pir = (pickle.loads((FOLDER / f"{name}.pickle").read_bytes()) for name in ("legacy", "pir"))
    assert legacy.engine.backend.threads == 1
    for model in legacy, pickle.loads(pickle.dumps(legacy)):
        np.testing.assert_allclose(scores(model, PICTURE), ANSWER, atol=2e-6)
    assert scores(pir, X).tolist() == DENSE_OF_X.tolist()


@pytest.mark.parametrize(("name", "precision", "error"), [("optimized", "float32", 2e-6), ("quantized", "int8", 2e-3)])
def test_written_models_open_and_run_in_their_precision(name, precision, error):
    model = pdrt.load(FOLDER / name, precision=precision)
    assert model.precision == precision
    np.testing.assert_allclose(scores(model, PICTURE), ANSWER, atol=error)
