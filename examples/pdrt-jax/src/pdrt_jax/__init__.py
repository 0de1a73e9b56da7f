"""The plugin. pdrt imports this in every process, so JAX is imported only when the backend is chosen."""

from pdrt.errors import BackendUnavailableError
from pdrt.plugins import Backend, Options, hookimpl

PDRT_SPEC_VERSION = 1


@hookimpl
def pdrt_devices() -> list[str]:
    return ["cpu"]


@hookimpl
def pdrt_open_backend(options: Options) -> Backend:
    try:
        from pdrt_jax.backend import JaxBackend
    except ImportError as error:
        raise BackendUnavailableError(f"JAX cannot be imported ({error}). Run: pip install jax") from error
    return JaxBackend()
