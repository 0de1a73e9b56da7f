"""The most that a model may ask for. Each is far above any real model; docs/formats.md lists them."""

from pdrt.errors import ModelFormatError

PROGRAM_BYTES = 128 << 20
"""Size of a program file. Parameter files have no limit: they cost no more memory than twice their size."""
OPS = 500_000
"""Ops in a program, those in loops and branches included."""
VALUES = 2_000_000
"""Variables declared in a ProgramDesc; also its operands and results together."""
OBJECTS = 8_000_000
"""Bytes in a program that could open an object, a list or a message. Each costs many times its size once parsed."""
NESTING = 32
"""Loops and branches inside one another."""
RANK = 32
"""Dimensions of a tensor."""
ARCHIVE_ENTRIES = 20_000
ARCHIVE_GROWTH = 64
"""Of a tar when it is unpacked. One under 1 MiB counts as that large."""


def check_limit(label: str, what: str, amount: int, limit: int) -> None:
    if amount > limit:
        raise ModelFormatError(
            f"{label}: {what} is {amount:,}, over pdrt's limit of {limit:,}. "
            "No exported model comes near that; the file is probably damaged."
        )


def check_objects(label: str, data: bytes, openers: bytes) -> None:
    """Bound what parsing `data` can allocate, before it is parsed."""
    if len(data) > OBJECTS:
        check_limit(label, "the number of objects", sum(data.count(opener) for opener in openers), OBJECTS)
