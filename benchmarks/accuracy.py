"""How much of float32's reading PP-OCR keeps in each lower precision, on text that calibration has not seen."""

import argparse
import difflib
import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
import report
from PIL import Image, ImageOps
from rendering import Renderer

import pdrt
from pdrt import cli

ROOT = Path(__file__).parent.parent

FAMILIES = ["ppocr_v6_small", "ppocr_v6_tiny", "ppocr_v5_mobile", "ppocr_v4"]
CALIBRATION_LINES, CALIBRATION_PAGES = 192, 32
PAGE_SIDE, LARGEST_SIDE, LINE_HEIGHT = 640, 960, 48
TARGETS = {"rec": {"int16": 99.95, "bfloat16": 99.5, "int8": 99}, "det": {"int16": 99.5, "bfloat16": 98, "int8": 98}}


def tensor(picture):
    """BGR, channels first, from -1 to 1."""
    return np.asarray(picture, np.float32)[:, :, ::-1].transpose(2, 0, 1) / 127.5 - 1


def line_tensor(line, width=None):
    """Scaled to the models' height, and squeezed or padded to `width`, as PaddleOCR does."""
    natural = LINE_HEIGHT * line.width // line.height
    width = width or max(natural, 320)
    scaled = tensor(line.resize((min(natural, width), LINE_HEIGHT), Image.Resampling.BILINEAR))
    return np.pad(scaled, [(0, 0), (0, 0), (0, width - scaled.shape[2])])


def rendered(renderer, line_count, page_count, line_width=None):
    lines = [line_tensor(renderer.line(), line_width) for _ in range(line_count)]
    return {"rec": lines, "det": [tensor(renderer.page(PAGE_SIDE)) for _ in range(page_count)]}


def from_pictures(files, detector):
    """The pictures as pages, and the lines that `detector` finds on them in float32."""
    model, inputs = pdrt.load(detector), {"rec": [], "det": []}
    for path in files:
        picture = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
        shrunk = np.array(picture.size) * min(1, LARGEST_SIDE / max(picture.size))
        size = np.maximum(np.rint(shrunk / 32), 1).astype(int) * 32
        inputs["det"].append(page := tensor(picture.resize(size.tolist(), Image.Resampling.BILINEAR)))
        (found,) = model(page[None]).values()
        lines = (picture.crop(box.round().tolist()) for box in boxes(found[0]) * np.tile(picture.size / size, 2))
        inputs["rec"] += [line_tensor(line) for line in lines if line.width >= line.height]
    return inputs


def characters(probabilities):
    best = probabilities.argmax(axis=1)
    return best[(np.diff(best, prepend=-1) != 0) & (best != 0)].tolist()


def characters_kept(got, wanted):
    """A character that is changed, lost or added counts against the share."""
    edits = difflib.SequenceMatcher(None, wanted, got, autojunk=False).get_opcodes()
    wrong = sum(max(end - start, to - at) for kind, start, end, at, to in edits if kind != "equal")
    return len(wanted) - wrong, len(wanted)


def boxes(probabilities):
    """Upright boxes, by PaddleOCR's thresholds, grown from the cores that the detector marks by its ratio of 1.5."""
    found = []
    for left, top, width, height, _ in cv2.connectedComponentsWithStats((probabilities[0] > 0.3).view(np.uint8))[2][1:]:
        right, bottom = left + width, top + height
        if min(width, height) >= 3 and probabilities[0, top:bottom, left:right].mean() >= 0.6:
            margin = 1.5 * width * height / (2 * (width + height))
            found.append((left - margin, top - margin, right + margin, bottom + margin))
    return np.reshape(found, (-1, 4))


def boxes_matched(got, wanted):
    """A box that is lost or added counts against the share."""
    overlaps = np.minimum(got[:, None, 2:], wanted[:, 2:]) - np.maximum(got[:, None, :2], wanted[:, :2])
    shared = overlaps.clip(0).prod(axis=2)
    ours, theirs = ((each[:, 2:] - each[:, :2]).prod(axis=1) for each in (got, wanted))
    return int((shared >= 0.9 * (ours[:, None] + theirs - shared)).any(axis=0).sum()), max(len(got), len(wanted))


MEASURES = {
    "rec": ("Characters kept", characters, characters_kept),
    "det": ("Boxes matched at IoU 0.9", boxes, boxes_matched),
}


def answers(path, precision, inputs, decode):
    model = pdrt.load(path, precision=precision)
    if model.precision != precision:
        sys.exit(f"This processor has no {precision} instructions. Leave it out of --precisions.")
    return [decode(output[0]) for x in inputs for output in model(x[None]).values()]


def quantized(name, samples, args):
    """Writes samples of one size where race.py --samples looks for them, and the int8 model beside them."""
    data, folder = args.output / f"{name}.npz", args.output / name
    if args.pictures:
        shutil.rmtree(data := args.output / f"{name}-samples", ignore_errors=True)
        data.mkdir()
        for number, sample in enumerate(samples[:: -(-len(samples) // CALIBRATION_LINES)]):
            np.save(data / f"{number}.npy", sample[None])
    else:
        np.savez(data, x=np.stack(samples))
    budget = ["--budget", args.budget] if args.budget else []
    if cli.main(["quantize", str(args.models / name), "--data", str(data), "--output", str(folder), *budget]):
        sys.exit(1)
    return folder


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, metavar="DIR", required=True, help="holds FAMILY_det and FAMILY_rec")
    parser.add_argument("--families", nargs="+", default=FAMILIES)
    parser.add_argument("--precisions", nargs="+", choices=TARGETS["rec"], default=list(TARGETS["rec"]))
    parser.add_argument("--pictures", type=Path, metavar="DIR", help="in place of rendered text")
    parser.add_argument("--budget", help="for `pdrt quantize`")
    parser.add_argument("--lines", type=int, default=500)
    parser.add_argument("--pages", type=int, default=30)
    parser.add_argument("--seed", type=int, default=1, help="of the pictures that are judged")
    parser.add_argument("--fonts", type=Path, metavar="DIR", default=Path("/usr/share/fonts/truetype"))
    parser.add_argument("--output", type=Path, metavar="DIR", default=ROOT / "build" / "accuracy")
    return parser.parse_args()


def inputs_of(family, args):
    """Those to calibrate on, and for each precision those to judge on. int8 gets every other picture for each."""
    if not args.pictures:
        calibration = rendered(Renderer(args.fonts, [0]), CALIBRATION_LINES, CALIBRATION_PAGES, line_width=320)
        unseen = rendered(Renderer(args.fonts, [1, args.seed]), args.lines, args.pages)
        return calibration, dict.fromkeys(args.precisions, unseen)
    files = sorted(path for path in args.pictures.iterdir() if path.suffix in Image.registered_extensions())
    seen, unseen = (from_pictures(files[first::2], args.models / f"{family}_det") for first in (0, 1))
    both = {part: seen[part] + unseen[part] for part in seen}
    return seen, {precision: unseen if precision == "int8" else both for precision in args.precisions}


def main():
    args = parse_arguments()
    args.output.mkdir(parents=True, exist_ok=True)
    rows, goals = [], []
    for family in args.families:
        calibration, judged = inputs_of(family, args)
        for part, (title, decode, compare) in MEASURES.items():
            name = f"{family}_{part}"
            rows.append([name, title])
            for precision, inputs in judged.items():
                path = quantized(name, calibration[part], args) if precision == "int8" else args.models / name
                wanted = answers(args.models / name, "float32", inputs[part], decode)
                kept, count = np.sum(list(map(compare, answers(path, precision, inputs[part], decode), wanted)), axis=0)
                rows[-1].append(f"{kept / count:.2%} ({kept} of {count})")
                goals.append((f"{name} in {precision}", 100 * kept / count, TARGETS[part][precision]))
    print(f"\n{report.processor()}; against float32.\n")
    report.print_table(["Model", "Measure", *args.precisions], rows)
    met = [report.meets(title, share, at_least=target, unit="%") for title, share, target in goals]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
