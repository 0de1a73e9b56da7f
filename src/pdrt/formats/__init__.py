"""Paddle's model files, of every era, to and from the program graph."""

from pdrt.formats.dtypes import dtype_of
from pdrt.formats.load import load_program, load_program_desc, load_program_from_memory, program_of_source
from pdrt.formats.program import Program
from pdrt.formats.save import save_program, to_program_desc

__all__ = [
    "Program",
    "dtype_of",
    "load_program",
    "load_program_desc",
    "load_program_from_memory",
    "program_of_source",
    "save_program",
    "to_program_desc",
]
