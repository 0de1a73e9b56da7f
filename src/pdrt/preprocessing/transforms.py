"""What each transform of PaddleOCR, PaddleClas, PaddleX, PaddleDetection and PaddleSeg adds to a Recipe.

Each function takes the recipe and the transform's own keys. A key that it does not know is an error, since ignoring
one could change the input silently. The exceptions are the keys that PaddleX itself ignores.
"""

import math
import re
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from pdrt.preprocessing.pictures import CHANNELS
from pdrt.preprocessing.recipe import CropCentre, Normalize, Pad, Recipe, Rescale, Resize, scaled
from pdrt.preprocessing.resizing import INTERPOLATIONS

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_OPENCV_CODES = {"0": "nearest", "1": "linear", "2": "cubic", "3": "area", "4": "lanczos4"}
_OTHER_SPELLINGS = {"bilinear": "linear", "bicubic": "cubic", "box": "area", "lanczos": "lanczos4"}
_MAX_LINE_WIDTH, _MAX_PAGE_SIDE = 3200, 4000
_TEXT_DETECTORS = re.compile(r"PP-OCRv\d+_[a-z]+(?P<seal>_seal)?_det")
_EMBEDDERS = re.compile(r"PP-ShiTuV2_rec.*|MobileFaceNet|ResNet50_face")

Transforms = dict[str, Callable[..., None]]


def number(value: Any) -> float:
    """The files write such things as `1./255.`, which Paddle's toolkits pass to `eval`."""
    numerator, slash, denominator = str(value).partition("/")
    result = float(numerator) / float(denominator if slash else 1)
    if not math.isfinite(result):
        raise ValueError(f"{value} is not a finite number")
    return result


def _numbers(values: Any) -> list[float]:
    return [number(value) for value in (values if isinstance(values, list | tuple) else [values])]


def _pair(size: Any) -> tuple[int, int]:
    first, second = size if isinstance(size, list | tuple) else (size, size)
    return _positive(first), _positive(second)


def _positive(size: Any) -> int:
    if int(size) < 1:
        raise ValueError(f"{size} is not a size")
    return int(size)


def _flag(value: Any) -> bool:
    if value not in (True, False):
        raise ValueError(f"{value!r} is not true or false, without quotes")
    return bool(value)


def _interpolation(given: Any) -> str:
    name = _OPENCV_CODES.get(str(given)) or _OTHER_SPELLINGS.get(str(given).lower()) or str(given).lower()
    if name not in INTERPOLATIONS:
        raise ValueError(f"the interpolation {given!r} is unknown")
    return name


def _round_up(size: float, multiple: int) -> int:
    return math.ceil(size / multiple) * multiple


def _decode(
    recipe: Recipe,
    img_mode: str = "RGB",
    to_rgb: bool = True,
    channel_first: bool = False,
    to_np: bool = True,
    backend: str = "cv2",
) -> None:
    recipe.channels = img_mode.lower().replace("gray", "grey") if _flag(to_rgb) else "bgr"
    recipe.channels_first = _flag(channel_first)
    if recipe.channels not in CHANNELS:
        raise ValueError(f"the img_mode {img_mode!r} is unknown")


def _channels_first(recipe: Recipe) -> None:
    recipe.channels_first = True


def _normalize(
    recipe: Recipe,
    mean: Any = _IMAGENET_MEAN,
    std: Any = _IMAGENET_STD,
    scale: Any = "1/255",
    is_scale: bool = True,
    norm_type: str | None = "mean_std",
    order: str = "hwc",
    channel_num: int = 3,
) -> None:
    if int(channel_num) not in (1, 3):
        raise ValueError(f"channel_num is {channel_num}")
    if norm_type not in ("mean_std", "none", None):
        raise ValueError(f"the norm_type {norm_type!r} is unknown")
    mean, std = (mean, std) if norm_type == "mean_std" else (0, 1)
    recipe.steps.append(Normalize(_numbers(mean), _numbers(std), number(scale) if _flag(is_scale) else 1))


def _resize_for_classifier(
    recipe: Recipe, size: Any = None, resize_short: Any = None, interpolation: Any = None, backend: str = "cv2"
) -> None:
    method = _interpolation("linear" if interpolation is None else interpolation), backend.lower() == "pil"
    if resize_short:
        short = _positive(resize_short)
        recipe.steps.append(Resize(lambda h, w: scaled(h, w, short / min(h, w)), *method))
    else:
        width, height = _pair(size)
        recipe.steps.append(Resize(lambda h, w: (height, width), *method))


def _crop(recipe: Recipe, size: Any = 224) -> None:
    width, height = _pair(size)
    recipe.steps.append(CropCentre(height, width))


def _resize_for_detector(recipe: Recipe, target_size: Any, keep_ratio: bool = True, interp: Any = 1) -> None:
    target = _pair(target_size)

    def factor(height: int, width: int) -> float:
        short, long = sorted((height, width))
        fills_short = min(target) / short
        return max(target) / long if round(fills_short * long) > max(target) else fills_short

    method = _interpolation(interp)
    recipe.steps.append(Rescale(factor, method) if _flag(keep_ratio) else Resize(lambda h, w: target, method))


def _pad(recipe: Recipe, size: Any, fill_value: Any = 114) -> None:
    target = _pair(size)
    recipe.steps.append(Pad(lambda h, w: target, _numbers(fill_value)))


def _pad_to_stride(recipe: Recipe, stride: Any = 0) -> None:
    multiple = max(int(stride), 1)
    recipe.steps.append(Pad(lambda h, w: (_round_up(h, multiple), _round_up(w, multiple))))


def _resize_page(
    recipe: Recipe,
    image_shape: Any = None,
    keep_ratio: bool = False,
    resize_long: Any = None,
    limit_side_len: Any = None,
    limit_type: str = "min",
    max_side_limit: Any = _MAX_PAGE_SIDE,
) -> None:
    fixed, limit = image_shape and _pair(image_shape), _positive(limit_side_len or resize_long or 736)
    keeps_ratio, longest = _flag(keep_ratio), _positive(max_side_limit)
    if limit_type not in ("min", "max", "resize_long"):
        raise ValueError(f"the limit_type {limit_type!r} is unknown")

    def size(height: int, width: int) -> tuple[int, int]:
        if fixed:
            return fixed[0], _round_up(width * fixed[0] / height, 32) if keeps_ratio else fixed[1]
        long, short = limit / max(height, width), limit / min(height, width)
        if resize_long and not limit_side_len:
            height, width = scaled(height, width, long, int)
            return _round_up(height, 128), _round_up(width, 128)
        height, width = scaled(height, width, {"max": min(long, 1), "min": max(short, 1)}.get(limit_type, long), int)
        height, width = scaled(height, width, min(longest / max(height, width), 1), int)
        return max(round(height / 32), 1) * 32, max(round(width / 32), 1) * 32

    recipe.steps += [Pad(lambda h, w: (32, 32) if h + w < 64 else (h, w)), Resize(size)]


def _text_line(recipe: Recipe, image_shape: Sequence[Any], may_widen: bool) -> None:
    channels, height, width = map(_positive, image_shape)
    widest = max(_MAX_LINE_WIDTH, width) if may_widen else width
    recipe.steps += [
        Resize(lambda h, w: (height, min(max(math.ceil(height * w / h), 1), max(width, int(height * w / h)), widest))),
        Normalize([0.5], [0.5]),
        Pad(lambda h, w: (height, width)),
    ]
    recipe.channels, recipe.channels_first = "grey" if channels == 1 else recipe.channels, True


def _resize_table(
    whole: Callable[[float], int],
    recipe: Recipe,
    max_len: Any = 488,
    resize_bboxes: bool = False,
    infer_mode: bool = False,
) -> None:
    longest = _positive(max_len)
    recipe.steps.append(Resize(lambda h, w: scaled(h, w, longest / max(h, w), whole)))


TRANSFORMS: Transforms = {
    "DecodeImage": _decode,
    "NormalizeImage": _normalize,
    "ToCHWImage": _channels_first,
    "Permute": _channels_first,
    "ResizeImage": _resize_for_classifier,
    "CropImage": _crop,
    "Resize": _resize_for_detector,
    "Pad": _pad,
    "PadStride": _pad_to_stride,
    "DetResizeForTest": _resize_page,
    "RecResizeImg": lambda recipe, image_shape, eval_mode=False: _text_line(recipe, image_shape, may_widen=True),
    "ClsResizeImg": lambda recipe, image_shape: _text_line(recipe, image_shape, may_widen=False),
    "ResizeTableImage": partial(_resize_table, int),
    "PaddingTableImage": lambda recipe, size: _pad(recipe, size, 0),
}
"""As the toolkits that train the models read them."""


def _resize_into(
    recipe: Recipe, target_size: Any = 512, keep_ratio: bool = False, size_divisor: Any = None, interp: Any = "linear"
) -> None:
    """`target_size` is a width and a height."""
    target, keeps_ratio, multiple = _pair(target_size)[::-1], _flag(keep_ratio), _positive(size_divisor or 1)

    def size(height: int, width: int) -> tuple[int, int]:
        factor = min(min(target) / min(height, width), max(target) / max(height, width))
        height, width = scaled(height, width, factor) if keeps_ratio else target
        return _round_up(height, multiple), _round_up(width, multiple)

    recipe.steps.append(Resize(size, _interpolation(interp)))


def _limit_long_side(recipe: Recipe, max_long: Any = None, min_long: Any = None) -> None:
    least, most = _positive(min_long or 1), _positive(max_long or sys.maxsize)
    recipe.steps.append(Resize(lambda h, w: scaled(h, w, min(max(h, w, least), most) / max(h, w))))


def _resize_short_side(recipe: Recipe, short_size: Any, max_size: Any = sys.maxsize) -> None:
    short, longest = _positive(short_size), _positive(max_size)
    recipe.steps.append(Resize(lambda h, w: scaled(h, w, min(short, longest * min(h, w) // max(h, w)) / min(h, w))))


def _pad_for_segmenter(
    recipe: Recipe, target_size: Any, im_padding_value: Any = 127.5, label_padding_value: Any = 255
) -> None:
    _pad(recipe, _pair(target_size)[::-1], im_padding_value)


def _paddlex_resize_for_segmenter(recipe: Recipe, target_size: Any = -1, **keys: Any) -> None:
    if target_size != -1:
        partial(_resize_into, keep_ratio=True, size_divisor=32)(recipe, target_size, **keys)


def segmenter_transforms(model_name: str | None) -> Transforms:
    """PaddleSeg's. PaddleX resizes with other defaults, except for its anomaly detector."""
    return {
        "Normalize": lambda recipe, mean=0.5, std=0.5: _normalize(recipe, mean, std),
        "Resize": _resize_into if model_name in (None, "STFPM") else _paddlex_resize_for_segmenter,
        "ResizeByLong": lambda recipe, long_size: _limit_long_side(recipe, _positive(long_size), long_size),
        "ResizeByShort": _resize_short_side,
        "LimitLong": _limit_long_side,
        "Padding": _pad_for_segmenter,
    }


def paddlex_transforms(model_name: str) -> Transforms:
    """PaddleX reads some of the same transforms differently, and a few by the model's name."""
    transforms: Transforms = {
        **TRANSFORMS,
        "NormalizeImage": lambda recipe, norm_type=None, **keys: _normalize(recipe, **keys),
        "Resize": _paddlex_resize_for_detector,
        "Pad": partial(_pad, fill_value=127.5),
        "PadStride": partial(_pad_to_stride, stride=32),
        "RecResizeImg": lambda recipe, image_shape, **unread: _text_line(recipe, image_shape, may_widen=True),
        "ResizeTableImage": partial(_resize_table, round),
        "PaddingTableImage": lambda recipe, size=488, pad_value=0: _pad(recipe, _pair(size)[0], pad_value),
    }
    if detector := _TEXT_DETECTORS.fullmatch(model_name):
        transforms["DetResizeForTest"] = partial(_paddlex_resize_page, bool(detector["seal"]))
    if _EMBEDDERS.fullmatch(model_name):
        transforms["ResizeImage"] = _paddlex_resize_for_embedder
    return transforms


def _paddlex_resize_for_detector(recipe: Recipe, target_size: Any, keep_ratio: bool = False, interp: Any = 2) -> None:
    _resize_into(recipe, _pair(target_size)[::-1], keep_ratio, interp=interp)


def _paddlex_resize_page(for_seals: bool, recipe: Recipe, resize_long: Any = None, **keys: Any) -> None:
    """`resize_long` is only a limit here, and PaddleX's own limits replace the file's."""
    side, limit_type = (736, "min") if for_seals else (960, "max")
    keys |= {"limit_side_len": resize_long or side, "limit_type": limit_type, "max_side_limit": _MAX_PAGE_SIDE}
    _resize_page(recipe, **keys)


def _paddlex_resize_for_embedder(recipe: Recipe, **keys: Any) -> None:
    _resize_for_classifier(recipe, **keys | {"interpolation": "linear", "backend": "cv2"})
