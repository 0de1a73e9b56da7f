"""Writes the headers, and compiles the libraries, for the Python that runs this."""

import inspect
import os
import shlex
import site
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from string import Template

from pdrt.capi import cpp, current, legacy
from pdrt.capi.table import Function, Header, Library
from pdrt.errors import ConfigError, UnsupportedError
from pdrt.inference import DataType

_NATIVE = Path(__file__).parent / "native"
_CORE = "libpdrt_core.so"
_LAST_ERROR = "const char* PDRT_GetLastError(void)"
_COMMON_DECLARATIONS = f"""\
#define PADDLE_CAPI_EXPORT __attribute__((visibility("default")))

/* Why this thread's latest call failed, or NULL if it did not. The text lasts until the thread's next call. */
PADDLE_CAPI_EXPORT {_LAST_ERROR};"""
_HEADER_ALIASES = {
    "paddle_api.h": "paddle_inference_api.h",
    "paddle_analysis_config.h": "paddle_inference_api.h",
    "paddle_pass_builder.h": "paddle_inference_api.h",
    "paddle_tensor.h": "paddle_inference_api.h",
    "experimental/phi/common/float16.h": "../../../paddle/phi/common/float16.h",
}
_LINKS = {"paddle/include": "../include", "paddle/lib": "../lib", "lib/libpaddle_inference.a": "libpaddle_inference.so"}
"""The paths of Paddle's own package, which the toolkits' CMake files spell out. A linker goes by a file's contents."""
_PADDLES_OWN_DEPENDENCIES = (
    *(f"lib/lib{name}.so" for name in ("common", "phi", "phi_core", "pir")),
    *(f"third_party/install/{name}/lib/lib{name}.a" for name in ("openblas", "protobuf", "xxhash", "cryptopp")),
)
"""Those files link these for Paddle's sake, so each is an empty archive."""


def build(out: Path) -> None:
    """Write `include/` and `lib/` under `out`, and the other paths of Paddle's package."""
    python = _python_library()
    include, lib = out.resolve() / "include", out.resolve() / "lib"
    try:
        include.mkdir(parents=True, exist_ok=True)
        lib.mkdir(exist_ok=True)
        # Each file is renamed into place, so a program that is running on the old one goes on.
        with tempfile.TemporaryDirectory(dir=lib) as scratch:
            _build_in(Path(scratch), include, lib, python)
        _lay_out_as_paddle(out)
    except OSError as error:
        path = error.filename2 or error.filename  # The second is where a link or a renamed file was to be.
        raise ConfigError(f"{path} cannot be written: {error.strerror}. Choose another --out.") from error


def _build_in(scratch: Path, include: Path, lib: Path, python: Path) -> None:
    (scratch / "installation.h").write_text(
        f"#define PDRT_PYTHON {_path_literal(sys.executable)}\n"
        f"#define PDRT_CORE {_path_literal(lib / _CORE)}\n"
        f"#define PDRT_USER_SITE {int(bool(site.ENABLE_USER_SITE))}\n"
    )
    python_flags = [f"-I{sysconfig.get_path(name)}" for name in ("include", "platinclude")]
    # Unlike a RUNPATH, an RPATH wins over LD_LIBRARY_PATH, where another Python's library may have the same name.
    python_flags += [str(python), "-ldl", *_for_linker("--disable-new-dtags", "-rpath", str(python.parent))]
    _compile(_NATIVE / "core.cc", scratch, lib / _CORE, [f"-I{scratch}", *python_flags])
    for table in legacy, current:
        library: Library = table.LIBRARY
        for header in library.headers:
            (include / header.name).write_text(_header_text(header, is_first=header is library.headers[0]))
        shim = scratch / f"{library.name}.cc"
        shim.write_text(_shim_text(library, table.__name__))
        _compile(shim, scratch, lib / f"lib{library.name}.so", [f"-I{include}", f"-I{_NATIVE}", str(lib / _CORE)])
    _write_cpp_headers(include)
    (scratch / "methods.inc").write_text("".join(each.definition for part in cpp.SECTIONS.values() for each in part))
    flags = [f"-I{include}", f"-I{scratch}", str(lib / _CORE)]
    _compile(_NATIVE / "cpp.cc", scratch, lib / f"lib{cpp.LIBRARY.name}.so", flags)


def _write_cpp_headers(include: Path) -> None:
    parts = {name: "\n  ".join(each.declaration for each in section) for name, section in cpp.SECTIONS.items()}
    parts["DataTypes"] = ", ".join(f"{each.name} = {each.value}" for each in DataType)
    texts = {name: f'#include "{target}"\n' for name, target in _HEADER_ALIASES.items()}
    for template in (_NATIVE / "include").rglob("*.h"):
        texts[str(template.relative_to(_NATIVE / "include"))] = Template(template.read_text()).substitute(parts)
    for name, text in texts.items():
        (include / name).parent.mkdir(parents=True, exist_ok=True)
        (include / name).write_text(text)


def _lay_out_as_paddle(out: Path) -> None:
    for name, target in _LINKS.items():
        (out / name).parent.mkdir(exist_ok=True)
        if not (out / name).is_symlink():
            (out / name).symlink_to(target)
    for name in _PADDLES_OWN_DEPENDENCIES:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        if not (out / name).exists():
            (out / name).write_text("!<arch>\n")


def _python_library() -> Path:
    if sys.platform != "linux":
        raise UnsupportedError("The C and C++ libraries can only be built on Linux.")
    version = sysconfig.get_config_var("LDVERSION")
    folders = sysconfig.get_config_var("LIBDIR"), Path(sys.base_prefix, "lib")
    found = [path for folder in folders for path in sorted(Path(folder).glob(f"libpython{version}.so*"))]
    if not found or not Path(sysconfig.get_path("include"), "Python.h").exists():
        raise UnsupportedError(
            f"{sys.executable} lacks {'Python.h' if found else f'a shared libpython{version}.so'}, so it cannot be "
            f"embedded. On Debian or Ubuntu: apt install python{version}-dev. With pyenv: "
            f"PYTHON_CONFIGURE_OPTS=--enable-shared pyenv install --force {version}, then install pdrt into it."
        )
    return found[0]


def _compile(source: Path, scratch: Path, target: Path, flags: list[str]) -> None:
    """The soname is the whole path, so a program finds the library with no rpath. Python cannot be unloaded."""
    compiler, made = shlex.split(os.environ.get("CXX") or "c++"), scratch / target.name
    linking = _for_linker("-soname", str(target), "-z", "nodelete")
    command = [*compiler, "-std=c++11", "-shared", "-fPIC", "-pthread", str(source), *flags, *linking, "-o", str(made)]
    try:
        subprocess.run(command, check=True, capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise UnsupportedError(f"There is no C++ compiler {compiler[0]!r}. Install g++, or set CXX.") from None
    except subprocess.CalledProcessError as error:
        raise UnsupportedError(f"{compiler[0]} could not build {target.name}:\n{error.stderr}") from None
    made.replace(target)


def _for_linker(*options: str) -> list[str]:
    """-Wl would split a path at its commas."""
    return [word for option in options for word in ("-Xlinker", option)]


def _path_literal(path: str | Path) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(path)) + '"'


def _header_text(header: Header, is_first: bool) -> str:
    parts = [
        "/* Generated by `pdrt capi build`. */\n#pragma once",
        "\n".join(f"#include {name}" for name in header.includes),
        '#ifdef __cplusplus\nextern "C" {\n#endif',
        _COMMON_DECLARATIONS if is_first else "",
        *header.definitions,
        "\n".join(map(_declaration, header.functions)),
        "#ifdef __cplusplus\n}\n#endif",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _declaration(function: Function) -> str:
    """A function that was written for C alone has its docstring as a comment."""
    note = function.body.__doc__ if inspect.isfunction(function.body) and function.body.__name__[0] == "_" else None
    return (f"/* {note} */\n" if note else "") + f"PADDLE_CAPI_EXPORT {function.prototype};"


def _shim_text(library: Library, table: str) -> str:
    lines = [f'#include "{library.headers[-1].name}"', '#include "core.h"']
    lines.append(f"{_LAST_ERROR} {{ return pdrt::last_error(); }}")
    for function in library.functions:
        names = [each.name for each in function.parameters]
        arguments = ["/*prints_errors=*/true", "address", f'"{table}"', f'"{function.prototype}"', *names]
        lines += [
            f"{function.prototype} {{",
            "  static std::atomic<void*> address;",
            f"  return pdrt::forward<{function.result.type}>({', '.join(arguments)});",
            "}",
        ]
    return "\n".join(lines) + "\n"
