import pytest

from pdrt.compiler import pipeline


@pytest.fixture
def cache_folder(tmp_path, monkeypatch):
    """Models go to an empty cache. Kernels, which take most of the time, go to the suite's own."""
    from pdrt import cache

    path_of = cache._path
    folder = tmp_path / "cache" / cache.MODELS
    monkeypatch.setattr(
        cache,
        "_path",
        lambda space, key: folder / path_of(space, key).name if space == cache.MODELS else path_of(space, key),
    )
    return folder


@pytest.fixture
def compiles(monkeypatch, cache_folder):
    """Grows by one for each variant that is compiled."""
    made, compile_variant = [], pipeline.compile_variant
    monkeypatch.setattr(pipeline, "compile_variant", lambda *given: made.append(1) or compile_variant(*given))
    return made
