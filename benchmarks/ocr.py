"""Whole OCR jobs with PP-OCRv6, from picture files to text: pdrt.ocr beside its rivals, and RapidOCR on pdrt."""

import argparse
import compileall
import contextlib
import difflib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import unicodedata
from collections import Counter
from pathlib import Path

import numpy as np
import report
import runner
from PIL import Image, ImageOps

from pdrt.ocr.descriptions import characters_of

sys.path.append(str(Path(__file__).parents[1] / "tools" / "clients"))
import prepare

OURS = {"pdrt.ocr": ("pdrt", "int16"), "pdrt.ocr, float32": ("pdrt", "float32")}
RIVALS = {
    "faster-paddle": ("faster-paddle", ""),
    "RapidOCR on OpenVINO": ("openvino", ""),
    "RapidOCR on ONNX Runtime": ("onnxruntime", ""),
}
DROP_IN = {"RapidOCR on pdrt, int16": ("paddle", "int16"), "RapidOCR on pdrt": ("paddle", "float32")}
PIPELINES = OURS | RIVALS | DROP_IN


def start(title, args, keys):
    name, precision = PIPELINES[title]
    python = runner.tool("ocr" if title in RIVALS else None)
    if title in DROP_IN:
        python = prepare.install("rapidocr") / "bin" / "python"
    command = [python, runner.HERE / "ocr_worker.py", name, args.size, args.models, keys, precision]
    variables = os.environ | runner.NO_TELEMETRY
    return subprocess.Popen(command, env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def require_one_release_of_rapidocr():
    """The client tests take the newest, and releases differ in what they read."""
    homes = prepare.install("rapidocr"), runner.PEERS / "ocr"
    if len(found := {next(home.glob("lib/*/site-packages/rapidocr-*.dist-info")).stem for home in homes}) > 1:
        sys.exit(f"pdrt and its rivals would run under {' and '.join(sorted(found))}. Update install_peers.sh.")


def ask(process, files):
    """Seconds, and the text of each file."""
    print(json.dumps(list(map(str, files))), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def time_to_first_text(title, args, keys):
    began = time.perf_counter()
    with start(title, args, keys) as process:
        ask(process, [args.page])
        return time.perf_counter() - began


def character_f1(texts, truths):
    """Whatever their order, case, width or spacing."""

    def counted(text):
        return Counter("".join(unicodedata.normalize("NFKC", text).upper().split()))

    pairs = [(counted(text), counted(truth)) for text, truth in zip(texts, truths)]
    return 2 * sum((got & wanted).total() for got, wanted in pairs) / sum(sum(map(Counter.total, p)) for p in pairs)


def share_kept(texts, references):
    matchers = (difflib.SequenceMatcher(None, *pair, autojunk=False) for pair in zip(references, texts))
    edits = [edit for matcher in matchers for edit in matcher.get_opcodes() if edit[0] != "equal"]
    return 1 - sum(max(end - at, to - since) for _, at, end, since, to in edits) / sum(map(len, references))


def distorted(files, folder):
    """Copies that are turned by up to 4 degrees, and scaled by 0.7 to 1.8."""
    random = np.random.default_rng(0)
    for file in files:
        picture = ImageOps.exif_transpose(Image.open(file)).convert("RGB")
        scale = min(np.exp(random.uniform(*np.log([0.7, 1.8]))), 7000 / max(picture.size))
        picture = ImageOps.scale(picture, scale).rotate(random.uniform(-4, 4), Image.BICUBIC, True, fillcolor="white")
        picture.save(copy := folder / f"{file.stem}.jpg", quality=92)
        yield copy


def race(titles, files, args, keys):
    """For each: the median milliseconds a page, and the texts."""
    with contextlib.ExitStack() as stack:
        processes = {title: stack.enter_context(start(title, args, keys)) for title in titles}
        for process in processes.values():
            ask(process, files[:2])
        turns = {title: [] for title in titles}
        for _ in range(args.rounds):
            for title, process in processes.items():
                time.sleep(0.2)  # the last one's threads may still be spinning
                turns[title].append(ask(process, files))
    return {t: (statistics.median(s for s, _ in each) * 1e3 / len(files), each[0][1]) for t, each in turns.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, required=True, help="holds ppocr_v6_SIZE_det and ppocr_v6_SIZE_rec")
    parser.add_argument("--pictures", type=Path, required=True, metavar="DIR", help="each with a .txt of its text")
    parser.add_argument("--size", choices=["small", "tiny"], default="small")
    parser.add_argument("--distort", action="store_true", help="skew and rescale the pictures first")
    parser.add_argument("--drop-in", action="store_true", help="also RapidOCR on pdrt")
    parser.add_argument("--page", type=Path, help="also time a new process to this picture's text")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if args.drop_in:
        require_one_release_of_rapidocr()
    files = sorted(file for file in args.pictures.iterdir() if file.suffix in (".jpg", ".png", ".tif"))
    truths = [file.with_suffix(".txt").read_text(encoding="utf-8") for file in files]
    compileall.compile_dir(runner.HERE.parent / "src", quiet=1)  # as pip has done for the rivals
    with tempfile.TemporaryDirectory() as scratch:
        characters = characters_of(args.models / f"ppocr_v6_{args.size}_rec", None)
        (keys := Path(scratch, "keys.txt")).write_text("\n".join([*characters, ""]), encoding="utf-8")
        files = list(distorted(files, Path(scratch))) if args.distort else files
        results = race(PIPELINES if args.drop_in else OURS | RIVALS, files, args, keys)
        starters = ["pdrt.ocr", *RIVALS] if args.page else []
        rounds = [[time_to_first_text(title, args, keys) for title in starters] for _ in range(2 * args.rounds + 1)]
    starts = dict(zip(starters, map(statistics.median, zip(*rounds))))
    times = {title: milliseconds for title, (milliseconds, _) in results.items()}
    scores = {title: character_f1(texts, truths) for title, (_, texts) in results.items()}
    print(f"{len(files)} pictures, PP-OCRv6 {args.size}, {report.processor()}\n")
    rows = [[t, f"{times[t]:.1f}", f"{scores[t]:.4f}", f"{starts[t]:.2f}" if t in starts else ""] for t in results]
    report.print_table(["Pipeline", "ms a page", "Character F1", "Start to first text, s"], rows)
    fastest, kept = min(map(times.get, RIVALS)), share_kept(*(results[title][1] for title in OURS))
    goals = [
        ("pdrt.ocr over the fastest rival", fastest / times["pdrt.ocr"], 2.5, "x"),
        ("The same in float32", fastest / times["pdrt.ocr, float32"], 1.6, "x"),
        ("Its F1 less the best rival's", 100 * (scores["pdrt.ocr"] - max(map(scores.get, RIVALS))), -0.3, " points"),
        ("Characters of float32 that int16 keeps", 100 * kept, 99.95, "%"),
    ]
    if args.page:
        goals.append(("Start to text, over the fastest", min(map(starts.get, RIVALS)) / starts["pdrt.ocr"], 1, "x"))
    for ours, rival, target in zip(DROP_IN if args.drop_in else (), list(RIVALS)[1:], (1.3, 1.6)):
        goals.append((f"{ours} over {rival}", times[rival] / times[ours], target, "x"))
    met = [report.meets(title, value, at_least=target, unit=unit) for title, value, target, unit in goals]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
