"""The Python that helper processes run on."""

import sys
from pathlib import Path


def python_executable() -> Path:
    """Not sys.executable, which may be a program that embeds Python. In a frozen application it does not exist."""
    if sys.platform == "win32":
        return Path(sys.base_exec_prefix, "python.exe")
    return Path(sys.exec_prefix, "bin", "python{}.{}".format(*sys.version_info))
