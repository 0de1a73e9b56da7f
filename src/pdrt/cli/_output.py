"""Files that appear whole or not at all."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from pdrt.errors import ConfigError


@contextlib.contextmanager
def replacing(path: Path, mode: str, **options: Any) -> Iterator[IO[Any]]:
    """Write a draft beside `path`, which takes its place if all goes well. A pipe or a device is written directly."""
    is_stream = os.path.exists(path) and not os.path.isfile(path)
    target = Path(os.path.realpath(path))
    draft = path if is_stream else target.with_name(f".{target.name[:100]}.{os.getpid()}.draft")
    try:
        draft.parent.mkdir(parents=True, exist_ok=True)
        with draft.open(mode, **options) as file:
            if not is_stream and target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
        if not is_stream:
            draft.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise ConfigError(f"{path} cannot be written: {error.strerror}. Choose another place for it.") from error
    finally:
        if not is_stream:
            with contextlib.suppress(OSError):
                draft.unlink()
