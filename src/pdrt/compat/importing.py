"""Serves `paddle` and its submodules to the import system."""

import importlib
import importlib.util  # PaddleOCR 2 uses this without importing it, as Paddle has done so.
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from pdrt.compat.callers import Caller
from pdrt.compat.placeholders import MissingAttributeError, MissingModuleError, is_granted, member, not_provided

_COMPLETE = "paddle.inference"
"""A name that this lacks is a mistake, and gets no placeholder."""
_IMPORTS_PIP = "paddlenlp.utils.import_utils"
"""setuptools cannot be imported after pip. PaddleNLP gets away with that order because Paddle imports setuptools."""


class StandInModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if self.__name__ == _COMPLETE:
            raise MissingAttributeError(not_provided(f"{_COMPLETE}.{name}"))
        return member(self.__name__, name, Caller(sys._getframe(1)))

    def __setattr__(self, name: str, value: Any) -> None:
        """Importing a module that has only placeholders must not make `hasattr` find it."""
        if not isinstance(value, StandInModule) or value.__name__ in _modules():
            super().__setattr__(name, value)


class Importer:
    """A finder and a loader."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name == _IMPORTS_PIP and importlib.util.find_spec("setuptools"):
            importlib.import_module("setuptools")
        if name.partition(".")[0] != "paddle":
            return None
        may_be_placeholder = not name.startswith(f"{_COMPLETE}.") and is_granted(name, name, Caller(sys._getframe(1)))
        if name not in _modules() and not may_be_placeholder:
            missing = MissingModuleError(not_provided(name))
            missing.name = name  # With this, `from paddle import x` goes on to ask for the attribute.
            raise missing
        loader: Any = self
        return ModuleSpec(name, loader, origin="pdrt's stand-in", is_package=True)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return StandInModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(_modules().get(module.__name__, {}), __file__=__file__)
        for name in _modules():
            if name.rpartition(".")[0] == module.__name__:
                importlib.import_module(name)


def _modules() -> Mapping[str, Mapping[str, Any]]:
    from pdrt.compat.names import MODULES

    return MODULES
