"""A reader for Ray Data's `map_batches`. It needs nothing of Ray itself; the `ray` extra installs that."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pdrt.errors import InputError
from pdrt.ocr.reader import Reader


class BatchReader:
    """From rows that each have a file to rows that each have a page: `path`, `page`, `text`, `lines` and `error`."""

    def __init__(self, *models: Any, password: str | None = None, **options: Any) -> None:
        """The arguments are `Reader`'s. Ray does not confine an actor to its CPUs, so `threads` is 1 unless given."""
        self._reader, self._password = Reader(*models, **{"threads": 1, **options}), password

    def __call__(self, batch: Mapping[str, np.ndarray]) -> dict[str, list[Any]]:
        """A file is the column `bytes`, as `ray.data.read_binary_files` gives it, or else the column `path`."""
        if "path" not in batch:
            raise InputError(f"The batch needs the column 'path', but has {list(batch)}. Pass include_paths=True.")
        rows = []
        for path, source in zip(batch["path"], batch.get("bytes", batch["path"])):
            errors: list[InputError] = []
            pages = self._reader.read(source, password=self._password, on_error=errors.append)
            rows += [(str(path), page.number, page.text, page.json_lines(str(path)), "") for page in pages]
            rows += [(str(path), 0, "", "", str(error)) for error in errors]
        return {name: [row[at] for row in rows] for at, name in enumerate(("path", "page", "text", "lines", "error"))}
