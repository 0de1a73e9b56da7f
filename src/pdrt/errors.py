"""pdrt's exceptions. Each also derives from the built-in type that Paddle raises in the same situation."""

from collections.abc import Iterator
from contextlib import contextmanager


class Error(Exception):
    """Base of every exception that pdrt raises on purpose."""


class ModelFormatError(Error, RuntimeError, ValueError):
    """A model file is missing, damaged, of another kind, or does not match its partner."""


class UnsupportedError(Error, NotImplementedError):
    """The model or the call needs an op, an attribute value or a feature that pdrt does not have."""


class InputError(Error, ValueError):
    """The arrays fed to a model do not fit it."""


class ConfigError(Error, ValueError):
    """An option has a value that cannot be used."""


class ArgumentTypeError(Error, TypeError):
    """An argument has the wrong Python type."""


class StateError(Error, RuntimeError):
    """A call came at the wrong time, or names something that does not exist."""


class BackendUnavailableError(Error, RuntimeError):
    """The device or backend that was asked for cannot be used here."""


class OutOfMemoryError(Error, MemoryError):
    """The device cannot hold what this run needs. The model stays usable."""


class InternalError(Error, RuntimeError):
    """A fault in pdrt or in a plugin, not in the model or its inputs."""


def unexpected(doing: str, error: Exception) -> Error:
    """What to raise for an exception that pdrt did not raise on purpose. `doing` starts the message."""
    if isinstance(error, MemoryError):
        return OutOfMemoryError(f"{doing} ran out of memory: {error}. Use a smaller input, or free some memory.")
    return InternalError(
        f"{doing} failed with {type(error).__name__}: {error}. This is a fault in pdrt or in a plugin, not in the "
        "model or its inputs. Report it, with this traceback."
    )


@contextmanager
def wrapping_unexpected(doing: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except Exception as error:
        raise unexpected(doing, error) from error
