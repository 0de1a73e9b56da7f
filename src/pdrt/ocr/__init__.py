"""Scans, photographs and PDFs to text, with PaddleOCR's models. It needs the extra `ocr`."""

from importlib.util import find_spec

from pdrt.errors import UnsupportedError

if not find_spec("cv2"):
    raise UnsupportedError("Reading text needs OpenCV. Install pdrt with its extra `ocr`: pip install '.[ocr]'.")

from pdrt.ocr.pages import Line, Page
from pdrt.ocr.reader import Reader

__all__ = ["Line", "Page", "Reader"]
