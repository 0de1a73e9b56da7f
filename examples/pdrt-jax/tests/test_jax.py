import pytest

import pdrt.testing


@pytest.mark.parametrize("case", pdrt.testing.cases(), ids=str)
def test_backend_agrees_with_paddle(case):
    pdrt.testing.check(case, backend="jax")
