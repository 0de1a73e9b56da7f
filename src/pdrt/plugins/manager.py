"""Finds the installed plugins, and opens the backend that was asked for."""

import functools
import sys
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import pluggy

from pdrt import fingerprints
from pdrt.errors import BackendUnavailableError, Error
from pdrt.plugins import hookspecs
from pdrt.plugins.backend import Backend, Options
from pdrt.plugins.pass_names import OWN_PASSES
from pdrt.plugins.threads import usable_cores

_DEFAULT_PLUGINS = {"cpu": "numpy", "gpu": "cupy"}


def _precedence(entry: EntryPoint) -> tuple[bool, str, str]:
    """The later of two that clash is set aside: never a built-in one, and whatever the order of installing."""
    return not entry.module.startswith("pdrt_backends."), entry.name, entry.value


def _refuse_taken_op_names(package: str) -> None:
    """Its lowerings and passes would emit another's op in place of their own."""
    registry = sys.modules.get("pdrt.ops.registry")  # Not imported here, since a warm start needs no op.
    if registry and package in registry.CLASHES:
        raise BackendUnavailableError(registry.CLASHES[package])


class Plugins:
    """The plugins of the `pdrt` entry-point group. One with any fault is set aside whole, with the reason."""

    def __init__(self) -> None:
        self.manager = pluggy.PluginManager("pdrt")
        self.manager.add_hookspecs(hookspecs)
        self.broken: dict[str, str] = {}
        self._additions: dict[str, dict[str, Any]] = {"pdrt_lowerings": {}, "pdrt_passes": {}}
        self._packages: dict[str, str] = {}
        for entry in sorted(entry_points(group="pdrt"), key=_precedence):
            label = f"{entry.name} ({entry.value})" if entry.name in self.names else entry.name
            try:
                plugin, package = entry.load(), entry.module.partition(".")[0]
                _refuse_taken_op_names(package)
                self.register(plugin, entry.name)
                self._packages[entry.name] = package
            except (Exception, SystemExit) as error:
                self.broken[label] = f"{type(error).__name__}: {error}"

    def register(self, plugin: Any, name: str) -> None:
        version = getattr(plugin, "PDRT_SPEC_VERSION", None)
        if version != hookspecs.SPEC_VERSION:
            raise BackendUnavailableError(
                f"it was written for version {version} of the plugin spec, and this pdrt has version "
                f"{hookspecs.SPEC_VERSION}. Upgrade the older of the two"
            )
        if name in self.names or self.manager.is_registered(plugin):
            raise BackendUnavailableError("another plugin has this name or module. Uninstall one of them")
        try:
            self.manager.register(plugin, name)
            self.manager.check_pending()
            additions = self._checked_additions(name)
            self._add_core_ops(name)
        except BaseException:
            self.manager.unregister(plugin, name)
            raise
        for hook, mapping in additions.items():
            self._additions[hook] |= mapping

    def _checked_additions(self, name: str) -> dict[str, dict[str, Any]]:
        """Calls every hook that other plugins' users would meet, so that a fault shows now and harms no one else."""
        if not isinstance(self.call(name, "pdrt_devices") or [], list | tuple):
            raise BackendUnavailableError("pdrt_devices must give a list of names")
        additions = {hook: dict(*self.call(name, hook)) for hook in self._additions}
        if additions["pdrt_lowerings"]:
            from pdrt.lowering import Lowering

            if not all(isinstance(each, Lowering) for each in additions["pdrt_lowerings"].values()):
                raise BackendUnavailableError("pdrt_lowerings must map op names to Lowering objects")
        if not all(map(callable, additions["pdrt_passes"].values())):
            raise BackendUnavailableError("pdrt_passes must map pass names to functions")
        taken = [key for hook, mapping in additions.items() for key in mapping if key in self._additions[hook]]
        if taken := taken + [key for key in additions["pdrt_passes"] if key in OWN_PASSES]:
            raise BackendUnavailableError(f"pdrt or another plugin already provides {taken}")
        return additions

    def _add_core_ops(self, name: str) -> None:
        definitions = dict(*self.call(name, "pdrt_core_ops"))
        if not all(isinstance(each, hookspecs.CoreOp) for each in definitions.values()):
            raise BackendUnavailableError("pdrt_core_ops must map op names to CoreOp objects")
        for key, each in definitions.items():
            from pdrt.ops import op

            op(each.rule, f"{name}.{key}", host=each.host, blas=each.blas, random=each.random)(each.kernel)

    @property
    def names(self) -> list[str]:
        return sorted(name for name, _ in self.manager.list_name_plugin())

    def packages(self) -> list[str] | None:
        """The top-level packages whose code may shape a compiled model. None if the program has added its own."""
        if fingerprints.has_local_code() or not self._packages.keys() >= set(self.names):
            return None
        return sorted({"pdrt", *self._packages.values()})

    def call(self, name: str, hook: str, **arguments: Any) -> Any:
        """Call a hook on one plugin alone."""
        others = [plugin for other, plugin in self.manager.list_name_plugin() if other != name]
        return self.manager.subset_hook_caller(hook, others)(**arguments)

    def collect(self, hook: str) -> dict[str, Any]:
        """The mappings that every plugin gives for `hook`, merged."""
        return dict(self._additions[hook])

    def open_backend(self, options: Options) -> Backend:
        name = options.backend or _DEFAULT_PLUGINS.get(options.device) or self._serving(options.device)
        if name in self.broken:
            raise BackendUnavailableError(f"The backend {name!r} cannot be loaded: {self.broken[name]}.")
        try:
            backend = self.call(name, "pdrt_open_backend", options=options) if name in self.names else None
        except Error:
            raise
        except Exception as error:
            raise BackendUnavailableError(
                f"The backend {name!r} failed to open: {type(error).__name__}: {error}. See `pdrt backends`."
            ) from error
        if backend is None:
            raise BackendUnavailableError(
                f"There is no backend named {name!r}. Install its package, or choose one of: {', '.join(self.names)}."
            )
        devices = self.call(name, "pdrt_devices") or ()
        if options.device != "cpu" and options.device not in (*devices, name):
            raise BackendUnavailableError(f"The backend {name!r} runs on {devices}, not on {options.device!r}.")
        if backend.blas_threads is None and options.threads:
            vars(backend)["blas_threads"] = min(options.threads, usable_cores())  # The class may be frozen.
        return backend

    def _serving(self, device: str) -> str:
        return next((name for name in self.names if device in (self.call(name, "pdrt_devices") or ())), device)


@functools.cache
def installed() -> Plugins:
    return Plugins()
