"""Files as people have them."""

import io
import itertools
import threading

import numpy as np
import pytest
from ocr_pages import letters, page, sentences
from PIL import ExifTags, Image, ImageOps

from pdrt.errors import InputError
from pdrt.ocr.sources import decoded

LINES = sentences(2)
PAGE = page(LINES)


def saved(picture, kind, **options):
    picture.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def on_its_side():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return saved(PAGE.transpose(Image.Transpose.ROTATE_90), "JPEG", exif=exif, quality=95)


def on_transparency(ink):
    picture = Image.new("RGBA", PAGE.size, ink)
    picture.putalpha(ImageOps.invert(PAGE.convert("L")))
    return picture


FORMS = {
    "EXIF": on_its_side,
    "CMYK": lambda: saved(PAGE.convert("CMYK"), "JPEG", quality=95),
    "16-bit": lambda: saved(Image.fromarray(np.asarray(PAGE.convert("L")).astype(np.uint16) * 257), "PNG"),
    "black on transparency": lambda: saved(on_transparency("black"), "PNG"),
    "white on transparency": lambda: saved(on_transparency("white"), "WEBP", lossless=True),
    "fax": lambda: saved(page(LINES, size=48).convert("1", dither=Image.Dither.NONE), "TIFF", compression="group4"),
    "PDF": lambda: saved(PAGE, "PDF", quality=95),
    "PDF after other bytes": lambda: b"\r\n" + saved(PAGE, "PDF", quality=95),
    "array": lambda: np.asarray(PAGE),
    "grey array": lambda: np.asarray(PAGE.convert("L")),
    "16-bit array": lambda: np.asarray(PAGE).astype(np.uint16) * 257,
    "array with alpha": lambda: np.asarray(on_transparency("black")),
    "batch": lambda: np.asarray(PAGE)[None],
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_read(reader, form):
    assert [letters(each.lines) for each in reader.read(FORMS[form]())] == [letters(LINES)]


@pytest.mark.parametrize("form", ["PNG", "PDF", "Pillow"])
def test_every_source_gives_blue_first(form):
    red = Image.new("RGB", (40, 40), "red")
    (picture,) = decoded(red if form == "Pillow" else saved(red, form), None)
    np.testing.assert_allclose(picture.pixels()[20, 20], [0, 0, 255], atol=3)


@pytest.mark.parametrize("kind", ["TIFF", "PDF"])
def test_every_page_comes_in_order(reader, tmp_path, kind):
    first, *others = [page([f"paper {number}00"]) for number in range(1, 36)]
    (path := tmp_path / "scan").write_bytes(saved(first, kind, save_all=True, append_images=others))
    found = [(each.source, each.number, letters(each.lines)) for each in reader.read(path)]
    assert found == [(str(path), number, [f"paper{number}00"]) for number in range(1, 36)]


def pdf_of(width, height, content=b""):
    return (
        b"%%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
        b"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 %d %d]/Contents 4 0 R"
        b"/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>endobj\n"
        b"4 0 obj<</Length %d>>stream\n%s\nendstream endobj\ntrailer<</Root 1 0 R>>"
    ) % (width, height, len(content), content)


def test_a_pdf_is_drawn_at_200_dpi_or_as_finely_as_it_was_scanned(reader):
    (typed,) = reader.read(pdf_of(288, 144, b"BT /F 12 Tf 20 100 Td (garden house) Tj ET"))
    assert (typed.width, typed.height, letters(typed.lines)) == (800, 400, ["gardenhouse"])
    (scanned,) = decoded(saved(Image.new("L", (1200, 600)), "PDF", resolution=600), None)
    np.testing.assert_allclose(scanned.pixels().shape, (600, 1200, 3), atol=1)


def test_a_folder_gives_its_pictures_in_natural_order(tmp_path):
    for name in "p10.png", "P2.JPG", "a/p1.png", ".hidden.png", "__MACOSX/p3.png":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        PAGE.save(tmp_path / name)
    (tmp_path / "labels.txt").write_text("no picture")
    assert [each.source for each in decoded(tmp_path, None)] == [
        str(tmp_path / name) for name in ("a/p1.png", "P2.JPG", "p10.png")
    ]


BAD = {
    "cannot be read as a picture": b"words",
    "cannot be read as a picture: image file is truncated": saved(PAGE, "JPEG")[:3000],
    "cannot be read as a PDF": b"%PDF-1.7\n",
    "80,000,000 pixels": saved(Image.new("1", (9000, 9000)), "PNG"),
    "at 72 dpi, is 14400x14400": pdf_of(14400, 14400),
    "must be uint8 or uint16": np.zeros((9, 9, 3)),
    "1, 3 .* or 4 channels": np.zeros((3, 9, 9), np.uint8),
    "does not exist": "absent.png",
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_source_is_named_in_its_turn(reader, message):
    pages, errors = reader.read([PAGE, BAD[message], PAGE]), []
    assert letters(next(pages).lines) == letters(LINES)
    with pytest.raises(InputError, match=f"( 2>|absent.png).*{message}"):
        next(pages)
    assert len(list(reader.read([PAGE, BAD[message], PAGE], on_error=errors.append))) == 2
    assert len(errors) == 1


def test_an_endless_source_is_drawn_on_only_a_little_ahead_and_may_reuse_its_array(reader):
    frame, drawn = np.array(page(["paper 100"])), []

    def camera():
        for number in itertools.count(1):
            frame[...] = page([f"paper {number}00"])
            drawn.append(number)
            yield frame

    pages = reader.read(camera())
    assert [letters(each.lines) for each in itertools.islice(pages, 3)] == [[f"paper{n}00"] for n in (1, 2, 3)]
    pages.close()
    assert len(drawn) <= 8 + min(reader.threads, 16)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("pdrt-ocr")]
