"""Tells PyInstaller what pdrt loads by name. It finds this package through an entry point."""


def folders() -> list[str]:
    return list(__path__)
