import numpy as np
import pytest

from pdrt.errors import ConfigError
from pdrt.preprocessing import Description, find_description

WHITE = np.full((100, 250, 3), 255, np.uint8)


@pytest.fixture
def recipe_of(tmp_path):
    def read(transforms, model_name=None):
        key = (
            "Preprocess: [{}]" if "type:" in transforms.replace("_type", "") else "PreProcess: {{transform_ops: [{}]}}"
        )
        named = f"Global: {{model_name: {model_name}}}\n" if model_name else ""
        (tmp_path / "inference.yml").write_text(named + key.format(transforms))
        return Description(tmp_path / "inference.yml").recipe()

    return read


@pytest.mark.parametrize(
    ("transforms", "size"),
    [
        ("ResizeImage: {size: [160, 80]}", (80, 160)),
        ("ResizeImage: {resize_short: 40, backend: pil, interpolation: bicubic}", (40, 100)),
        ("ResizeImage: {resize_short: 256}, CropImage: {size: 224}", (224, 224)),
        ("DetResizeForTest: null", (736, 1856)),
        ("DetResizeForTest: {resize_long: 960}", (384, 1024)),
        ("DetResizeForTest: {limit_side_len: 960, limit_type: max}", (96, 256)),
        ("DetResizeForTest: {max_side_limit: 1000}", (384, 992)),
        ("DetResizeForTest: {image_shape: [64, 32], keep_ratio: true}", (64, 160)),
        ("RecResizeImg: {image_shape: [3, 48, 320]}", (48, 320)),
        ("RecResizeImg: {image_shape: [3, 48, 100]}", (48, 120)),
        ("ClsResizeImg: {image_shape: [3, 48, 100]}", (48, 100)),
        ("ResizeTableImage: {max_len: 50}, PaddingTableImage: {size: [50, 50]}", (50, 50)),
        ("{type: Resize, target_size: [80, 160], keep_ratio: false, interp: 2}", (80, 160)),
        ("{type: Resize, target_size: [80, 125], keep_ratio: true}, {type: PadStride, stride: 32}", (64, 128)),
    ],
)
def test_each_toolkits_sizes_are_followed(recipe_of, transforms, size):
    recipe = recipe_of(transforms)
    recipe.channels_first = True
    assert recipe.prepare(WHITE).batch.shape == (1, 3, *size)


@pytest.mark.parametrize(
    ("model_name", "transforms", "old", "new"),
    [
        ("PP-OCRv6_tiny_det", "DetResizeForTest: null", (32, 960), (32, 960)),
        ("PP-OCRv6_tiny_det", "DetResizeForTest: null", (300, 4000), (64, 960)),
        ("PP-OCRv5_mobile_det", "DetResizeForTest: {resize_long: 960}", (100, 250), (96, 256)),
        ("PP-OCRv5_mobile_det", "DetResizeForTest: {limit_side_len: 64, limit_type: max}", (100, 250), (96, 256)),
        ("PP-OCRv4_mobile_seal_det", "DetResizeForTest: {resize_long: 736}", (100, 250), (736, 1856)),
        ("PP-OCRv4_mobile_seal_det", "DetResizeForTest: {resize_long: 736}", (32, 960), (128, 4000)),
        ("my_detector", "DetResizeForTest: {limit_side_len: 64, limit_type: max}", (100, 250), (32, 64)),
        ("SLANet", "ResizeTableImage: {max_len: 52}", (100, 250), (21, 52)),
        (None, "ResizeTableImage: {max_len: 52}", (100, 250), (20, 52)),
        ("SLANet", "PaddingTableImage: {size: [300, 400]}", (100, 250), (300, 300)),
        ("PicoDet-S", "{type: Resize, target_size: [80, 90]}, {type: PadStride}", (100, 250), (96, 96)),
    ],
)
def test_a_file_that_names_its_model_gets_paddlexs_sizes(recipe_of, model_name, transforms, old, new):
    assert recipe_of(transforms, model_name).prepare(np.zeros((*old, 3), np.uint8)).batch.shape == (1, *new, 3)


def test_paddlex_has_its_own_fill_normalisation_and_embedder_filter(recipe_of):
    steps = "{type: Pad, size: 300}, {type: NormalizeImage, is_scale: false, norm_type: none, mean: 5, std: 2}"
    assert recipe_of(steps, "PicoDet-S").prepare(WHITE).batch.flat[[0, -1]].tolist() == [125, 61.25]
    embedder = recipe_of("ResizeImage: {size: 1, backend: pil, interpolation: nearest}", "PP-ShiTuV2_rec")
    assert embedder.prepare(np.uint8([[[0], [100]]])).batch.item() == 50


def test_a_tiny_page_is_padded_with_black_and_not_stretched(recipe_of):
    page = recipe_of("DetResizeForTest: null", "PP-OCRv6_tiny_det").prepare(WHITE[:10, :20]).batch[0]
    np.testing.assert_array_equal(page, np.pad(WHITE[:10, :20], [(0, 22), (0, 12), (0, 0)]))


@pytest.mark.parametrize(
    ("model_name", "target", "row", "factors"),
    [
        (None, [3, 4], [33, 120, 107, 250], [0.75, 0.75]),
        (None, [5, 6], [0, 140, 120, 64, 133, 237], [1.25, 1.25]),  # 6.25 rounds to 6, so the long side fits.
        ("FasterRCNN-ResNet50", [3, 4], [25, 140, 90, 234], [0.75, 0.8]),
    ],
)
def test_keep_ratio_resizes_by_a_factor_except_in_paddlex(recipe_of, model_name, target, row, factors):
    recipe = recipe_of(f"{{type: Resize, target_size: {target}, keep_ratio: true, interp: 1}}", model_name)
    batch, geometry = recipe.prepare(np.uint8([[0, 200, 40, 120, 250]] * 4)[..., None])
    assert batch[0, 0, :, 0].tolist() == row
    assert (geometry.im_shape.tolist(), geometry.scale_factor.tolist()) == (target, factors)


@pytest.mark.parametrize(
    ("transforms", "first", "last"),
    [
        ("NormalizeImage: {mean: [0.2, 0.2, 0.2], std: [2, 2, 2], scale: 1./255.}", 0.4, 0.4),
        ("NormalizeImage: {mean: '0.2', std: '2', channel_num: '3'}", 0.4, 0.4),
        ("RecResizeImg: {image_shape: [3, 48, 320]}", 1, 0),
        ("{type: NormalizeImage, is_scale: false, mean: [55, 55, 55], std: [100, 100, 100]}", 2, 2),
        ("{type: NormalizeImage, is_scale: true, norm_type: none}, {type: PadStride, stride: 32}", 1, 0),
        ("{type: Pad, size: [300, 300]}", 255, 114),
    ],
)
def test_pixels_and_padding_get_their_values(recipe_of, transforms, first, last):
    np.testing.assert_allclose(recipe_of(transforms).prepare(WHITE).batch.flat[[0, -1]], [first, last], rtol=1e-6)


def test_the_channel_order_is_read_and_training_steps_are_passed_over(recipe_of):
    assert recipe_of("DecodeImage: {img_mode: BGR}, DetLabelEncode: null, KeepKeys: {keep_keys: []}").channels == "bgr"
    assert recipe_of("DecodeImage: {to_rgb: false}").channels == "bgr"
    assert recipe_of("ToCHWImage: null").channels == "rgb"


@pytest.mark.parametrize(
    ("transforms", "words"),
    [
        ("Sharpen: null", "'Sharpen' cannot be used: pdrt does not have it"),
        ("ResizeImage: {size: 8, antialias: true}", "antialias"),
        ("ResizeImage: {size: -8}", "-8 is not a size"),
        ("NormalizeImage: {scale: \"__import__('os').getpid()\"}", "'NormalizeImage' cannot be used"),
        ("!!python/name:os.getpid ''", "constructor"),
        ("{type: Resize, target_size: 8, keep_ratio: 'false'}", "without quotes"),
        ("NormalizeImage: {mean: [&a [1, 1], [*a, *a]]}", "nested"),
        ("3", "list of transforms"),
    ],
)
def test_what_is_not_understood_is_refused_and_never_evaluated(recipe_of, transforms, words):
    with pytest.raises(ConfigError, match=f"(?s)inference.yml.*{words}"):
        recipe_of(transforms)


def test_numbers_that_yaml_reads_as_text_still_count(tmp_path):
    (tmp_path / "inference.yml").write_text("{draw_threshold: 3e-1, PostProcess: {Topk: {topk: '3'}}}")
    description = Description(tmp_path / "inference.yml")
    assert (description.box_threshold(), description.top_count()) == (0.3, 3)


@pytest.mark.parametrize(
    ("model_name", "transforms", "size"),
    [
        (None, "", (100, 250)),
        (None, "{type: Resize, target_size: [64, 32]}", (32, 64)),
        (None, "{type: Resize, target_size: [200, 200], keep_ratio: true, size_divisor: 32}", (96, 224)),
        (None, "{type: ResizeByLong, long_size: 500}", (200, 500)),
        (None, "{type: ResizeByShort, short_size: 50}", (50, 125)),
        (None, "{type: ResizeByShort, short_size: 50, max_size: 101}", (40, 100)),
        (None, "{type: LimitLong, max_long: 300}", (100, 250)),
        (None, "{type: LimitLong, max_long: 125}", (50, 125)),
        (None, "{type: LimitLong, min_long: 500}", (200, 500)),
        (None, "{type: Padding, target_size: [300, 120]}", (120, 300)),
        ("PP-LiteSeg-T", "{type: Resize, target_size: [200, 200]}", (96, 224)),
        ("PP-LiteSeg-T", "{type: Resize}", (100, 250)),
        ("STFPM", "{type: Resize, target_size: [200, 200]}", (200, 200)),
    ],
)
def test_a_segmenters_sizes_are_followed(tmp_path, model_name, transforms, size):
    named = f"Global: {{model_name: {model_name}}}\n" if model_name else ""
    (tmp_path / "deploy.yaml").write_text(f"{named}Deploy: {{transforms: [{transforms}]}}")
    assert find_description(tmp_path / "model.pdmodel").recipe().prepare(WHITE).batch.shape == (1, 3, *size)
