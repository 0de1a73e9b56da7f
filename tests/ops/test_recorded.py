import pytest

import pdrt.testing


@pytest.mark.parametrize("case", pdrt.testing.cases(), ids=str)
def test_answers_are_paddles(case, configure):
    pdrt.testing.check(case, configure, also_plain=False)  # numpy-plain and cupy-standin are the plain runs.
