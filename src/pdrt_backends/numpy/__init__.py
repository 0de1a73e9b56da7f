"""The CPU plugin: NumPy, with compiled kernels for nearly all the work."""

from pdrt.plugins import Backend, Options, hookimpl

PDRT_SPEC_VERSION = 1


@hookimpl
def pdrt_devices() -> list[str]:
    return ["cpu"]


@hookimpl
def pdrt_open_backend(options: Options) -> Backend:
    from pdrt_backends.numpy.backend import NumpyBackend

    return NumpyBackend(options)
