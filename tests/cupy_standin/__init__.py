"""A strict stand-in for CuPy that computes with NumPy. It refuses what CuPy refuses, and differs where CuPy does.

Where CuPy is installed, each name and signature is also checked against the real one.
"""

import contextlib
import sys
from unittest import mock

from cupy_standin import arrays, cublas, cuda, machine, real


@contextlib.contextmanager
def installed(**hardware):
    """`import cupy` gives the stand-in. Yields the `Machine`, whose fields `hardware` sets."""
    real.module()
    module = arrays.Namespace("cupy")
    module.cuda = cuda.namespace()
    previous, sys.modules["cupy"] = sys.modules.get("cupy"), module
    try:
        with (
            mock.patch.object(machine, "now", machine.Machine(**hardware)),
            mock.patch("pdrt_backends.cupy.device._opened_by", None),
            mock.patch("pdrt_backends.cupy.cublas.shared_library", cublas.Library),
        ):
            yield machine.now
    finally:
        del sys.modules["cupy"]
        if previous:
            sys.modules["cupy"] = previous
