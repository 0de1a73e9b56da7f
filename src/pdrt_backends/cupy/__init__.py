"""The GPU plugin: CuPy for every op, and generated Triton kernels, replayed as CUDA graphs, for most of the work."""

from pdrt.plugins import Backend, Options, hookimpl

PDRT_SPEC_VERSION = 1


@hookimpl
def pdrt_devices() -> list[str]:
    return ["gpu"]


@hookimpl
def pdrt_open_backend(options: Options) -> Backend:
    from pdrt_backends.cupy.backend import CupyBackend

    return CupyBackend(options)
