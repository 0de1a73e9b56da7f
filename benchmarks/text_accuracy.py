"""How many of float32's tags a trained BERT keeps in each lower precision. It needs `pip install "tokenizers<1"`.

The model is dslim/bert-base-NER (MIT licence), fetched from Hugging Face and exported with the peers' Paddle 3.
"""

import argparse
import os
import subprocess
from pathlib import Path

import numpy as np
import report
from huggingface_hub import snapshot_download
from tokenizers import BertWordPieceTokenizer

import pdrt

HERE = Path(__file__).parent
PADDLE = Path(os.environ.get("PEERS", Path.home() / ".cache" / "pdrt-peers")) / "paddle3" / "bin" / "python"
TOKENS = 256


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", type=Path, nargs="+", help="UTF-8 files of English")
    parser.add_argument("--output", type=Path, metavar="DIR", default=HERE.parent / "build" / "accuracy" / "tagger")
    args = parser.parse_args()
    source = Path(snapshot_download("dslim/bert-base-NER", allow_patterns=["config.json", "vocab.txt", "model.*"]))
    if not args.output.exists():
        subprocess.run([PADDLE, HERE / "export_tagger.py", source, args.output], check=True)
    tokenizer = BertWordPieceTokenizer(str(source / "vocab.txt"), lowercase=False)
    tokenizer.enable_truncation(TOKENS)
    encoded = [tokenizer.encode(path.read_text("utf-8")) for path in args.texts]
    pieces = [np.array([piece.ids]) for each in encoded for piece in (each, *each.overflowing)]

    def scores(precision):
        model = pdrt.load(args.output, precision=precision)
        return np.concatenate([output[0] for piece in pieces for output in model(piece).values()])

    wanted, rows = scores("float32"), []
    for precision in "int16", "bfloat16", "int8":
        got = scores(precision)
        rows.append([precision, f"{(got.argmax(1) == wanted.argmax(1)).mean():.2%}", f"{abs(got - wanted).max():.1e}"])
    print(
        f"\n{report.processor()}; {len(wanted):,} tokens, of which {np.count_nonzero(wanted.argmax(1)):,} in names.\n"
    )
    report.print_table(["Precision", "Tags kept", "Largest error in a probability"], rows)


if __name__ == "__main__":
    main()
