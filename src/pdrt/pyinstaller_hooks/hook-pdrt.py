"""Plugins, lowerings and the functions of a cached model are imported by name, where analysis cannot see them."""

from PyInstaller.utils.hooks import collect_data_files, collect_entry_point, collect_submodules

_ONLY_IF_IMPORTED = ("pdrt.capi", "pdrt.cli", "pdrt.ocr", "pdrt.pyinstaller_hooks", "pdrt.testing")

datas, hiddenimports = collect_entry_point("pdrt")
datas += collect_data_files("pdrt.formats")
hiddenimports += collect_submodules("pdrt", lambda name: not name.startswith(_ONLY_IF_IMPORTED))
hiddenimports += collect_submodules("pdrt_backends")
