"""The hooks that a plugin may implement. They run when a predictor is made, never for each op."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import pluggy

from pdrt.plugins.backend import Backend, Options

SPEC_VERSION = 1
"""A plugin module states the version that it was written for as `PDRT_SPEC_VERSION`."""

hookspec = pluggy.HookspecMarker("pdrt")
hookimpl = pluggy.HookimplMarker("pdrt")


class CoreOp(NamedTuple):
    """A plugin's own core op. The fields mean what those of `pdrt.ops.OpDef` do."""

    rule: Callable[..., Any]
    kernel: Callable[..., Any]
    host: bool = False
    blas: bool = False
    random: bool = False


@hookspec(firstresult=True)
def pdrt_devices() -> list[str] | None:
    """Name the kinds of device that this plugin's backend serves, such as `["gpu"]`. Import nothing heavy here."""


@hookspec(firstresult=True)
def pdrt_open_backend(options: Options) -> Backend | None:
    """Return a new backend. Called on the chosen plugin only, once for each model, from any thread.

    Import your array library here and not at module level, so that other users of pdrt do not pay for it.

    :raises pdrt.errors.BackendUnavailableError: The device is unusable; say why, and how to fix it.
    """


@hookspec
def pdrt_lowerings() -> Mapping[str, Any] | None:
    """Map the names of custom Paddle ops to `pdrt.lowering.Lowering` objects. They win over pdrt's own."""


@hookspec
def pdrt_core_ops() -> Mapping[str, CoreOp] | None:
    """Map names to new core ops. Each is known as `plugin.name`, after the entry point, so that none can clash."""


@hookspec
def pdrt_passes() -> Mapping[str, Callable[..., Any]] | None:
    """Map pass names to functions of a `pdrt.analysis.Argument`. A backend or a user then lists them to run."""
