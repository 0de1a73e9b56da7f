"""From a picture to a model's input, as the model's `inference.yml` or the user says."""

from pdrt.preprocessing.description import Description, find_description
from pdrt.preprocessing.pictures import count_pages, read_pages, read_picture
from pdrt.preprocessing.recipe import Recipe

__all__ = ["Description", "Recipe", "count_pages", "find_description", "read_pages", "read_picture"]
