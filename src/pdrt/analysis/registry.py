"""Passes by name."""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple, get_args

from pdrt.analysis.argument import Argument
from pdrt.errors import ConfigError

PassFunction = Callable[[Argument], bool | None]
"""Changes `argument.graph`. It may return whether it did."""

Stage = Literal["program", "core", "any"]
"""The graph that a pass works on: Paddle's ops, pdrt's own after lower_pass, or either."""


class Pass(NamedTuple):
    name: str
    function: PassFunction
    stage: Stage


class PassRegistry:
    """Keeps the order in which passes were registered."""

    def __init__(self, passes: Iterable[Pass] = ()) -> None:
        self._passes = {each.name: each for each in passes}

    def register(self, name: str, function: PassFunction, stage: Stage = "program") -> None:
        if name in self._passes:
            raise ConfigError(f"A pass named {name!r} is registered already. Choose another name.")
        if stage not in get_args(Stage):
            raise ConfigError(f"The stage of the pass {name!r} must be one of {get_args(Stage)}, not {stage!r}.")
        self._passes[name] = Pass(name, function, stage)

    def unregister(self, name: str) -> None:
        del self._passes[self[name].name]

    def copy(self) -> "PassRegistry":
        return PassRegistry(self._passes.values())

    def __getitem__(self, name: str) -> Pass:
        if name not in self._passes:
            raise ConfigError(f"There is no pass named {name!r}. The known passes are: {', '.join(self)}.")
        return self._passes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._passes)
