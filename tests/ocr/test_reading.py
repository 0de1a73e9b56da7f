"""The text that was drawn is the text that is read."""

import shutil
from unittest import mock

import numpy as np
import pytest
import yaml
from cupy_standin.uncompiled import by_twins
from ocr_pages import letters, models, page, sentences
from PIL import Image

from pdrt.errors import ConfigError
from pdrt.ocr import Reader, recognition
from pdrt.ocr.orientation import Orientation

LINES = sentences(6)


def read(reader, picture):
    (only,) = reader.read(picture)
    return only.lines


def test_a_line_has_its_text_score_and_box(reader):
    lines = read(reader, page(LINES))
    assert letters(lines) == letters(LINES)
    for index, (_, score, box) in enumerate(lines):
        (left, top), _, (right, bottom), _ = box
        assert 0.9 < score <= 1
        assert 15 < left <= 36 and right > 200 and top < 45 + 45.6 * index < bottom < top + 45


@pytest.mark.parametrize("degrees", [1.2, -7, 25])
def test_a_skewed_page_keeps_every_line_in_order(reader, degrees):
    lines = sentences(14, seed=1)
    skewed = page(lines).rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor="white")
    assert letters(read(reader, skewed)) == letters(lines)


def test_lines_that_run_downwards_are_read_from_the_right(reader):
    lines = read(reader, page(LINES).transpose(Image.Transpose.ROTATE_270))
    assert letters(lines) == letters(LINES)
    assert lines[0].box[0][0] > lines[0].box[3][0] > lines[-1].box[0][0]


def test_columns_are_kept_apart(reader):
    left, right, canvas = sentences(7, 4, 5), sentences(7, 3, 5), Image.new("RGB", (1000, 560), "white")
    for lines, corner in (["the summer garden report"], (360, 20)), (left, (30, 80)), (right, (530, 80)):
        page(lines, canvas=canvas, corner=corner)
    skewed = page(["page number two"], canvas=canvas, corner=(30, 500)).rotate(2, Image.BICUBIC, fillcolor="white")
    assert letters(read(reader, skewed)) == letters(["the summer garden report", *left, *right, "page number two"])


def test_a_long_receipt_keeps_its_print(reader):
    lines = sentences(150, words=2)
    assert letters(read(reader, page(lines, size=20))) == letters(lines)


def test_a_fine_scan_keeps_its_small_print_beside_large(reader):
    canvas, small = Image.new("L", (4960, 7016), "white"), sentences(5)
    page(["market"], size=400, canvas=canvas, corner=(500, 500))
    page(small, size=42, canvas=canvas, corner=(500, 6000))  # 5 points at 600 dpi
    assert letters(read(reader, canvas)) == letters(["market", *small])


def test_a_fine_scan_of_nothing_but_small_print_is_not_taken_for_blank(reader):
    canvas = page(LINES, size=26, canvas=Image.new("L", (4960, 7016), "white"), corner=(900, 3000))
    assert letters(read(reader, canvas)) == letters(LINES)


def test_a_small_picture_is_enlarged(reader):
    assert letters(read(reader, page(["water 2024"], size=40).crop((20, 25, 250, 85)).reduce(3))) == ["water2024"]


@pytest.mark.parametrize("size", [(1, 1), (3, 900), (900, 3), (300, 300), (40000, 40)])
def test_a_blank_page_of_any_shape_has_no_lines(reader, size):
    assert read(reader, Image.new("RGB", size, "white")) == []


def test_a_lines_reading_depends_on_neither_its_neighbours_nor_the_threads(reader):
    pictures = [page(sentences(9, seed, words=1)) for seed in range(5)]
    alone = Reader(models()["det"], models()["rec"], threads=1)
    with mock.patch.object(recognition, "_COLUMNS_IN_BATCH", 1):
        wanted = [read(alone, picture) for picture in pictures]
    assert [each.lines for each in reader.read(pictures)] == wanted
    assert [read(reader, picture) for picture in pictures] == wanted


@pytest.mark.parametrize("options", [{"precision": "float32"}, {"compiled": False}, {"device": "gpu"}])
def test_every_backend_reads_it(cupy_standin, options):
    assert letters(read(Reader(models()["det"], models()["rec"], **options), page(LINES[:2]))) == letters(LINES[:2])


def test_a_gpu_reads_equal_lines_in_one_run_and_sends_back_only_their_best_classes():
    with by_twins() as card:
        reader = Reader(models()["det"], models()["rec"], device="gpu", threads=1)
        model, runs = reader._recognizer.model, []

        def recorded(lines):
            card.counts.clear()
            outputs = model(lines)
            runs.append((len(lines), [each.ndim for each in outputs.values()], card.counts["download"]))
            return outputs

        reader._recognizer.model = recorded
        assert letters(read(reader, page(LINES[:1] * 5))) == letters(LINES[:1] * 5)
    assert sum(count for count, *_ in runs) == 5 and len(runs) <= 2 and max(runs)[0] >= 3
    assert [sent for _, *sent in runs] == [[[2, 2], 2]] * len(runs)


def test_lines_that_are_mostly_guesses_are_left_out(reader):
    specks = page(LINES).transpose(Image.Transpose.FLIP_TOP_BOTTOM).resize((300, 150))
    every = read(Reader(models()["det"], models()["rec"], min_score=0), specks)
    assert read(reader, specks) == [line for line in every if line.score >= 0.5]
    middle = sorted(line.score for line in every)[len(every) // 2]
    assert 0 < len(read(Reader(models()["det"], models()["rec"], min_score=middle), specks)) < len(every)


@pytest.mark.parametrize("score", [50, -1, "0.5", float("nan")])
def test_an_impossible_least_score_is_refused(score):
    with pytest.raises(ConfigError, match="min_score"):
        Reader(models()["det"], models()["rec"], min_score=score)


def test_a_line_model_turns_lines_that_are_upside_down():
    reader = Reader(models()["det"], models()["rec"], line_orientation=models()["cls"])
    lines = read(reader, page(LINES).transpose(Image.Transpose.ROTATE_180))
    assert letters(lines) == letters(LINES)
    assert lines[0].box[0][0] > lines[0].box[1][0] and lines[0].box[0][1] > lines[-1].box[0][1]


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_page_model_turns_the_page_and_boxes_stay_in_its_own_pixels(reader, turns):
    upright = np.asarray(page(LINES))
    turning = Reader(models()["det"], models()["rec"])
    turning._page_orientation = mock.Mock(Orientation, turns=lambda picture: turns)
    lines = read(turning, np.rot90(upright, -turns))
    assert letters(lines) == letters(LINES)
    marks = np.zeros(upright.shape[:2], int)
    marks[read(reader, upright)[0].box[0][::-1]] = 1
    assert np.abs(np.argwhere(np.rot90(marks, -turns))[0][::-1] - lines[0].box[0]).max() <= 1


def test_the_dictionary_and_thresholds_come_from_the_yaml(tmp_path):
    folders = {stage: shutil.copytree(models()[stage], tmp_path / stage) for stage in ("det", "rec")}
    characters = (folders["rec"] / "keys.txt").read_text(encoding="utf-8").rstrip("\n").swapcase().split("\n")

    def describe(stage, **keys):
        (folders[stage] / "inference.yml").write_text(yaml.safe_dump({"PostProcess": keys}))

    describe("rec", name="CTCLabelDecode", character_dict=characters)
    for _ in "parsed", "cached":
        assert letters(read(Reader(*folders.values()), page(LINES))) == [each.upper() for each in letters(LINES)]
    describe("det", box_thresh=1.01)
    assert read(Reader(*folders.values()), page(LINES)) == []


def test_a_keys_file_from_windows_is_read_and_a_wrong_one_is_named(tmp_path):
    keys = (models()["rec"] / "keys.txt").read_text(encoding="utf-8")
    (tmp_path / "keys.txt").write_text(keys + "\n", encoding="utf-8-sig", newline="\r\n")
    reader = Reader(models()["det"], models()["rec"], keys=tmp_path / "keys.txt")
    assert letters(read(reader, page(LINES))) == letters(LINES)
    (tmp_path / "keys.txt").write_text("a\nb\n")
    with pytest.raises(ConfigError, match="6,623 characters apart, but its dictionary has 2"):
        Reader(models()["det"], models()["rec"], keys=tmp_path / "keys.txt")


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ({"detector": "rec", "recognizer": "det"}, "no text detector"),
        ({"detector": "det", "recognizer": "det"}, "Check that it is the recogniser"),
        ({"detector": "det", "recognizer": "rec", "page_orientation": "cls"}, "4 classes"),
    ],
)
def test_a_model_in_the_wrong_place_is_named(stages, message):
    with pytest.raises(ConfigError, match=message):
        Reader(**{role: models()[stage] for role, stage in stages.items()})


def test_right_to_left_text_comes_in_the_order_that_it_is_spoken():
    assert recognition.in_logical_order("12.5 \u0645\u0644\u0633") == "\u0633\u0644\u0645 12.5"
    assert recognition.in_logical_order("abc 12") == "abc 12"


@pytest.mark.parametrize(("pitch", "width"), [(8, 480), (12, 480), (16, 384), (40, 352), (960, 352)])
def test_a_line_is_narrowed_only_as_far_as_its_strokes_allow(pitch, width):
    stripes = np.where(np.arange(480) % pitch < pitch // 2, 0, 255).astype(np.uint8)
    line = np.tile(stripes[:, None], (48, 1, 3))
    line[20:] = 255  # The text may lie anywhere in its box.
    assert recognition._narrowed(line).shape == (48, width, 3)
