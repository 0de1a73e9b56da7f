"""Compiled models in the cache, each under a key that names everything that went into it."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from pdrt import cache, fingerprints, plugins
from pdrt.compiled import encoding
from pdrt.compiled.records import CompiledModel
from pdrt.files.locate import new_digest, open_model_file, read_program_file
from pdrt.settings import Settings

_CHUNK = 256 << 10


class ModelCache:
    """For one backend, with one choice of settings. A model is known by the digest of its files."""

    def __init__(self, recipe: str, packages: Iterable[str]) -> None:
        self._recipe, self._packages = recipe, frozenset(packages)

    @classmethod
    def of(cls, backend: plugins.Backend, settings: Settings) -> ModelCache | None:
        """None if something that affects compiling cannot be named, or if compiling is meant to be watched."""
        packages = plugins.installed().packages()
        if backend.identity is None or packages is None or settings.debug_dir or settings.profile:
            return None
        # A subclass inherits `name` and `identity`, and its code may lie outside every plugin's package.
        classes = [f"{each.__module__}.{each.__qualname__}" for each in type(backend).__mro__]
        homes = {name.partition(".")[0] for name in classes} - sys.stdlib_module_names
        code = [fingerprints.of_package(name) for name in sorted({*packages, *homes})]
        if None in code or cache.directory() is None:
            return None
        options = replace(settings.options, threads=None, low_precision_ops=frozenset())
        choices = (
            settings.optimizes,
            settings.passes,
            settings.pixels,
            settings.best_class,
            *map(sorted, (settings.skipped_passes, settings.options.low_precision_ops)),
        )
        compiled_by = classes, backend.name, backend.identity
        return cls(repr((packages, code, np.__version__, compiled_by, options, choices)), packages)

    def load(self, digest: str) -> CompiledModel | None:
        data = cache.load(cache.MODELS, f"{self._recipe} {digest}")
        return None if data is None else encoding.decode(data, self._packages)

    def store(self, digest: str, model: CompiledModel, replace: bool) -> CompiledModel | None:
        """The model as the cache now holds it."""
        try:
            parts = encoding.encode(model, self._packages)
        except encoding.NotData:
            return None
        return self.load(digest) if cache.store(cache.MODELS, f"{self._recipe} {digest}", parts, replace) else None


def digest_of(program: Path, weights: Iterable[Path]) -> str | None:
    """Always from the contents, since names, sizes and times can all stay the same. None if too large to be cached."""
    digest = new_digest(read_program_file(program))
    for path in weights:
        with open_model_file(path) as file:
            if os.fstat(file.fileno()).st_size > cache.largest_entry(cache.MODELS):
                return None
            while chunk := file.read(_CHUNK):
                digest.update(chunk)
    return digest.hexdigest()
