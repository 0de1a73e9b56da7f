"""The refusal to copy or pickle what holds a predictor's inputs and outputs."""

from typing import ClassVar, NoReturn, SupportsIndex

from pdrt.errors import ArgumentTypeError


class Uncopyable:
    _instead_of_copying: ClassVar[str]

    def __reduce_ex__(self, protocol: SupportsIndex) -> NoReturn:
        """`pickle`, `copy.copy` and `copy.deepcopy` all come here."""
        raise ArgumentTypeError(f"{type(self).__name__} cannot be copied or pickled. {self._instead_of_copying}")
