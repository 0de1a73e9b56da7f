"""Tell what a file is from its first bytes; names and suffixes are often wrong."""

import re
from typing import NamedTuple

HEAD_BYTES = 512


class FileKind(NamedTuple):
    what: str
    next_step: str


_NOT_PARAMETERS = "Pass it as the program, and the .pdiparams file as the parameters."
_UNPACK = "Unpack it, and pass the folder."
PROGRAM_DESC = FileKind("a Paddle program", _NOT_PARAMETERS)
PIR = FileKind("a Paddle 3 program", _NOT_PARAMETERS)
TENSORS = FileKind("a Paddle parameter file", "Pass the program (.pdmodel, .json or __model__) or its folder.")
EMPTY = FileKind("empty", "Download or copy it again.")
JSON = FileKind("JSON, but not a Paddle program", "Pass the .json file that was exported beside the .pdiparams file.")
TAR = FileKind("a tar archive", "Pass that file as the model.")
GZIP = FileKind("a gzip archive", "Unpack it or, if it holds a tar, pass that file as the model.")
UNKNOWN = FileKind(
    "not a Paddle model file", "Pass an exported inference model: .pdmodel or .json with .pdiparams, or its folder."
)

_JSON_OBJECT = rb"(\xef\xbb\xbf)?\s*\{\s*"
_SIGNATURES = [
    (rb"\Z", EMPTY),
    # Field 1 (blocks), its length, then block index 0.
    (rb"\x0a[\x80-\xff]{0,4}[\x00-\x7f]\x08\x00", PROGRAM_DESC),
    (_JSON_OBJECT + rb'"(base_code|program)"\s*:\s*\{', PIR),
    (_JSON_OBJECT + rb'["}]', JSON),
    (rb"\x00{4}[\x00-\x20]\x00{7}", TENSORS),
    (
        rb"\x80[\x02-\x05]",
        FileKind(
            "a pickle, such as a .pdparams training checkpoint, which holds weights but no graph",
            "Export an inference model from it with Paddle (paddle.jit.save, or your toolkit's export script).",
        ),
    ),
    (
        rb"version \S*git-lfs",
        FileKind("a Git LFS pointer, not the file it points to", "Run `git lfs pull` in that repository."),
    ),
    (rb"\x1f\x8b", GZIP),
    (rb"PK\x03\x04", FileKind("a zip archive", _UNPACK)),
    (rb"BZh[1-9]|\xfd7zXZ|7z\xbc\xaf|\x28\xb5\x2f\xfd", FileKind("a compressed archive", _UNPACK)),
    (rb"[\x00-\xff]{257}ustar", TAR),
    (
        rb"(\xef\xbb\xbf)?\s*<[!?a-zA-Z]",
        FileKind("an HTML or XML page, as a failed download leaves", "Check the address and download it again."),
    ),
    (
        # A small format number, then the converter's version (a tag or a commit) padded to 16 bytes.
        rb"[\x00-\x09]\x00[\w.\-]{4}[\w.\-\x00]{11}",
        FileKind("a Paddle Lite model (.nb)", "Pass the Paddle inference model that it was converted from."),
    ),
    (
        # ir_version, then another field of ModelProto.
        rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]",
        FileKind("an ONNX model", "Run it with ONNX Runtime, or pass the Paddle model that it was converted from."),
    ),
]


def sniff(data: bytes) -> FileKind:
    head = data[:HEAD_BYTES]
    return next((kind for signature, kind in _SIGNATURES if re.match(signature, head)), UNKNOWN)


def describe(label: object, kind: FileKind) -> str:
    return f"{label} is {kind.what}. {kind.next_step}"
