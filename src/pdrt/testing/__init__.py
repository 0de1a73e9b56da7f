"""The conformance kit: programs exported by real Paddle, with its answers, to hold any backend to.

@pytest.mark.parametrize("case", pdrt.testing.cases(), ids=str)
def test_backend_agrees_with_paddle(case):
    pdrt.testing.check(case, backend="mine")
"""

from pdrt.testing.archive import Case, Run, Tensor, cases, families
from pdrt.testing.checking import TOLERANCE, assert_matches, check
from pdrt.testing.usage import OpUsage, counting_ops

__all__ = [
    "TOLERANCE",
    "Case",
    "OpUsage",
    "Run",
    "Tensor",
    "assert_matches",
    "cases",
    "check",
    "counting_ops",
    "families",
]
