import hashlib
import io
import json
import os
import shutil
import struct
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from hub_server import serving
from ocr_pages import letters, models, page, sentences
from PIL import Image

from pdrt import cli
from pdrt.ocr import Reader
from pdrt.ocr.ray import BatchReader

LINES = sentences(3)


@pytest.fixture(autouse=True)
def scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page(LINES).save("scan.png")


def words(*arguments):
    return ["ocr", "--det", str(models()["det"]), "--rec", str(models()["rec"]), *arguments]


def test_pages_of_text_are_parted_by_form_feeds(capsys):
    assert cli.main(words("scan.png", "scan.png")) == 0
    output, errors = capsys.readouterr()
    assert ([letters(each.splitlines()) for each in output.split("\f")], errors) == ([letters(LINES)] * 2, "")


def test_json_lines_have_the_page_box_and_score(tmp_path):
    assert cli.main(words("scan.png", "-o", "new/lines.jsonl")) == 0
    records = list(map(json.loads, (tmp_path / "new" / "lines.jsonl").read_text(encoding="utf-8").splitlines()))
    assert letters(each.pop("text") for each in records) == letters(LINES)
    assert all(each.pop("score") > 0.9 and np.shape(each.pop("box")) == (4, 2) for each in records)
    assert records == [{"source": "scan.png", "page": 1}] * 3


def test_a_drawing_shows_the_text_where_it_was_and_overwrites_no_input(reader, tmp_path):
    (tmp_path / "other").mkdir()
    for copy in "scan.page1.png", "other/scan.png":
        shutil.copyfile("scan.png", copy)
    assert cli.main(words("scan.png", "other", "scan.page1.png", "--draw", ".")) == 0
    assert (tmp_path / "scan.page1.png").read_bytes() == (tmp_path / "scan.png").read_bytes()
    for name in "scan.page1.2.png", "scan.page1.3.png", "scan.page1.page1.png":
        with Image.open(name) as drawing:
            (right,) = reader.read(drawing.crop((drawing.width // 2, 0, *drawing.size)))
        assert letters(right.lines) == letters(LINES)


def rc4(key, data):
    state, j = list(range(256)), 0
    for i in range(256):
        j = (j + state[i] + key[i % len(key)]) % 256
        state[i], state[j] = state[j], state[i]
    j, result = 0, bytearray()
    for i, byte in enumerate(data, 1):
        j = (j + state[i]) % 256
        state[i], state[j] = state[j], state[i]
        result.append(byte ^ state[(state[i] + state[j]) % 256])
    return bytes(result)


def locked_pdf(password):
    """One blank page, under revision 2 of the standard security handler."""
    padding, owner = bytes.fromhex("28BF4E5E4E758A4164004E56FFFA01082E2E00B6D0683E802F0CA9FE6453697A"), bytes(32)
    key = hashlib.md5((password + padding)[:32] + owner + struct.pack("<i", -4) + b"id").digest()[:5]
    return (
        "%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
        "3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 72 72]>>endobj\ntrailer<</Root 1 0 R/ID[(id)(id)]"
        f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{owner.hex()}>/U<{rc4(key, padding).hex()}>>>>>"
    ).encode()


def test_bad_and_locked_files_are_named_and_the_others_read(tmp_path, capsys):
    (tmp_path / "locked.pdf").write_bytes(locked_pdf(b"sesame"))
    (tmp_path / "broken.jpg").write_bytes(b"")
    (tmp_path / "empty").mkdir()
    assert cli.main(words("locked.pdf", "broken.jpg", "scan.png", "empty")) == 1
    output, errors = capsys.readouterr()
    assert letters(output.splitlines()) == letters(LINES)
    causes = "locked.pdf is locked", "broken.jpg cannot be read", "empty has no picture"
    assert all(cause in line for cause, line in zip(causes, errors.splitlines(), strict=True))
    assert cli.main(words("locked.pdf", "--password", "sesame")) == 0


def test_an_earlier_result_stays_unless_a_whole_new_one_is_ready(tmp_path):
    (result := tmp_path / "result.txt").write_text("earlier")

    def interrupted(*arguments, **options):
        yield next(read(*arguments, **options))
        raise KeyboardInterrupt

    read = Reader.read
    with mock.patch.object(Reader, "read", interrupted):
        assert cli.main(words("scan.png", "-o", "result.txt")) == 130
    assert cli.main(words("absent.png", "-o", "result.txt")) == 1
    assert (result.read_text(), sorted(os.listdir())) == ("earlier", ["result.txt", "scan.png"])


@pytest.mark.parametrize("output", ["scan.png", "link", "unread.pdf"])
def test_no_picture_is_overwritten_with_text(tmp_path, output, capsys):
    os.link("scan.png", "link")
    before = (tmp_path / "scan.png").read_bytes()
    assert cli.main(words(".", "-o", output)) == 1
    assert (output in capsys.readouterr().err, (tmp_path / "link").read_bytes()) == (True, before)


@pytest.mark.parametrize("kind", ["text", "jsonl"])
def test_text_from_a_pipe_stays_text_whatever_the_encoding(tmp_path, kind):
    keys = (models()["rec"] / "keys.txt").read_text(encoding="utf-8").replace("\na\n", '\n\u4e03"\U0001f600\n')
    (tmp_path / "keys.txt").write_text(keys, encoding="utf-8")
    page(["water"]).save(picture := io.BytesIO(), "PNG")
    command = [sys.executable, "-m", "pdrt", *words("-", "--keys", "keys.txt", "--format", kind)]
    output = subprocess.check_output(command, input=picture.getvalue(), env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (json.loads(output)["text"] if kind == "jsonl" else output.decode().strip()) == 'w\u4e03"\U0001f600ter'


def test_a_terminal_gets_a_progress_bar_and_no_control_characters(tmp_path, capsys):
    keys = (models()["rec"] / "keys.txt").read_text(encoding="utf-8").replace("\na\n", "\n\x1b\n")
    (tmp_path / "keys.txt").write_text(keys, encoding="utf-8")
    with (
        mock.patch.object(sys.stdout, "isatty", lambda: True),
        mock.patch.object(sys.stderr, "isatty", lambda: True),
        mock.patch("pdrt.cli.ocr._SECONDS_BEFORE_PROGRESS", 0),
    ):
        assert cli.main(words("scan.png", "scan.png", "--keys", "keys.txt")) == 0
    output, errors = capsys.readouterr()
    assert ("\x1b" in output, "\\x1b" in output, "0/2" in errors) == (False, True, True)


def test_with_no_model_named_the_official_ones_are_fetched_once(tmp_path):
    served = {f"PaddlePaddle/PP-OCRv6_tiny_{stage}": models()[stage] for stage in ("det", "rec")}
    command = [sys.executable, "-m", "pdrt", "ocr", "scan.png", "--size", "tiny"]
    with serving(served, tmp_path / "hub") as hub:
        first = subprocess.run(command, env=hub.environment, capture_output=True, text=True)
    offline = subprocess.run(command, env=hub.environment, capture_output=True, text=True)
    assert "Fetching hf://PaddlePaddle/PP-OCRv6_tiny_det" in first.stderr
    assert (letters(first.stdout.splitlines()), offline.stdout, offline.stderr) == (letters(LINES), first.stdout, "")


def test_a_batch_of_files_becomes_rows_of_pages():
    rows = BatchReader(models()["det"], models()["rec"])({"path": np.array(["scan.png", "absent.png"])})
    assert (rows["path"], rows["page"]) == (["scan.png", "absent.png"], [1, 0])
    assert (letters(rows["text"][0].splitlines()), rows["error"]) == (
        letters(LINES),
        ["", "absent.png does not exist."],
    )
