"""Each command is a module that is imported by name."""

from PyInstaller.utils.hooks import collect_submodules

hiddenimports = collect_submodules("pdrt.cli")
