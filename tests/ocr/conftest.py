import pytest
from ocr_pages import models

from pdrt.ocr import Reader


@pytest.fixture(scope="session")
def reader():
    return Reader(models()["det"], models()["rec"])
