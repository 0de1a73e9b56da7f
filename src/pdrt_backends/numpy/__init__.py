"""The CPU plugin: NumPy, with compiled kernels for nearly all the work."""

from typing import TYPE_CHECKING, Any

from pdrt.plugins import Backend, Options, hookimpl

if TYPE_CHECKING:
    from pdrt_backends.numpy.backend import NumpyBackend

__all__ = ["NumpyBackend"]

PDRT_SPEC_VERSION = 1


def __getattr__(name: str) -> Any:
    """Every process imports this module, and only some need the backend."""
    if name != "NumpyBackend":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from pdrt_backends.numpy.backend import NumpyBackend

    return NumpyBackend


@hookimpl
def pdrt_devices() -> list[str]:
    return ["cpu"]


@hookimpl
def pdrt_open_backend(options: Options) -> Backend:
    from pdrt_backends.numpy.backend import NumpyBackend

    return NumpyBackend(options)
