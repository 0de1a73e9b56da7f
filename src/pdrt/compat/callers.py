"""What the client's code is doing with a name, read from its bytecode.

`paddle.nn.Conv2D` and `hasattr(paddle.nn, "Conv2D")` reach the same hook, but only the first may get a placeholder.
"""

import bisect
import dis
import functools
import inspect
from types import CodeType, FrameType

_NAMING = ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM", "IMPORT_NAME")


@functools.lru_cache(64)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return list(dis.get_instructions(code))


def _is_import_system(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith("<frozen importlib")


class Caller:
    """The instruction that a frame is running, or the one that set the import system to work."""

    def __init__(self, frame: FrameType) -> None:
        self.is_import_system = _is_import_system(frame)
        while frame.f_back and _is_import_system(frame):
            frame = frame.f_back
        self._code, self._line = frame.f_code, frame.f_lineno
        self._all = _instructions(self._code)
        self._index = bisect.bisect(self._all, frame.f_lasti, key=lambda each: each.offset) - 1
        self._current = self._all[self._index]

    def is_importing(self) -> bool:
        return self._current.opname.startswith("IMPORT_")

    def needs(self, name: str) -> bool:
        """Whether it spells out this attribute or module, and has no way to carry on without it."""
        is_spelt = self._current.opname in _NAMING and f"{self._current.argval}.".startswith(f"{name}.")
        return is_spelt and not self._is_guarded(self._current.offset)

    def is_in_a_header(self) -> bool:
        """Whether it is in the decorators, defaults or annotations of a definition, whose code is loaded next."""
        later = (each.argval for each in self._all[self._index :] if inspect.iscode(each.argval))
        body = next((code for code in later if not code.co_name.startswith(("<", "__annotate__"))), None)
        return body is not None and body.co_firstlineno <= self._line

    def _is_guarded(self, offset: int) -> bool:
        """By `try` or `with`. Python 3.10 marks those with an instruction, and later ones in a table."""
        for entry in getattr(dis.Bytecode(self._code), "exception_entries", ()):
            if entry.start <= offset < entry.end:
                # The table also has the clean-up after an `except` clause, which catches nothing.
                handler = next(each for each in self._all if each.offset == entry.target)
                return handler.opname == "PUSH_EXC_INFO" or self._is_guarded(entry.target)
        blocks = (each for each in self._all if each.opname in ("SETUP_FINALLY", "SETUP_WITH"))
        return any(block.offset < offset < block.argval for block in blocks)
