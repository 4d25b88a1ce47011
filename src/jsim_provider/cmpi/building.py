"""Compiling the library, which holds Python's start and no logic of jsim's."""

import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import redirect_stdout
from importlib import resources
from io import StringIO
from pathlib import Path

from jsim_provider.errors import InvalidError, RefusedError

_MODULE = "_jsim_cmpi"
_SUBFOLDERS = ("cmpi", "Pegasus/Provider/CMPI")
_START = "from jsim_provider.cmpi.provider import serve\nserve({login_folder!a}, {namespace!a})\n"


def _header_folder(given: Path) -> Path:
    """Servers keep the headers in a folder of their own, which users may not know."""
    for folder in (given, *map(given.joinpath, _SUBFOLDERS)):
        if (folder / "cmpift.h").is_file():
            return folder
    raise InvalidError(f"{given} has no cmpift.h, itself or under {' or '.join(_SUBFOLDERS)}")


def _python_library() -> Path:
    library = Path(sysconfig.get_config_var("LIBDIR"), sysconfig.get_config_var("INSTSONAME"))
    if not (sysconfig.get_config_var("Py_ENABLE_SHARED") and library.is_file()):
        raise RefusedError(f"A WBEM server needs Python as a shared library, and {sys.executable} has none")
    return library


def _c_string(path: str | Path) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(path)) + '"'


def _write_source(source: Path, login_folder: Path, namespace: str) -> None:
    import cffi

    files = resources.files("jsim_provider.cmpi")
    call = (files / "call.h").read_text()
    builder = cffi.FFI()
    builder.cdef(call + (files / "shim.h").read_text())
    builder.set_source(_MODULE, call + (files / "shim.c").read_text())
    builder.embedding_api("")
    builder.embedding_init_code(_START.format(login_folder=str(login_folder), namespace=namespace))
    with redirect_stdout(StringIO()):  # it names the file that it writes
        builder.emit_c_code(str(source))


def compile_library(library: Path, headers: Path, login_folder: Path, namespace: str) -> None:
    """With the compiler that CC names. Raises RefusedError, after the compiler has printed why."""
    folder = _header_folder(headers)
    python_library = _python_library()
    compiler = shlex.split(os.environ.get("CC") or "cc")
    # A server may have the old library mapped, so the new one must be another file.
    with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
        source = Path(scratch, "provider.c")
        draft = Path(scratch, library.name)
        _write_source(source, login_folder, namespace)
        includes = (folder, folder.parent, folder.parent.parent.parent, sysconfig.get_path("include"))
        command = [
            *compiler,
            *("-shared", "-fPIC", "-O2", "-pthread", "-DCMPI_PLATFORM_LINUX_GENERIC_GNU"),
            f"-DJSIM_PYTHON={_c_string(sys.executable)}",
            f"-DJSIM_LIBPYTHON={_c_string(python_library)}",
            *(f"-I{each}" for each in includes),
            *(str(source), str(python_library), "-ldl", "-o", str(draft)),
            *("-Xlinker", "-rpath", "-Xlinker", str(python_library.parent)),
            "-Wl,-z,nodelete",  # Python can't start twice in one process
        ]
        try:
            done = subprocess.run(command, check=False)
        except FileNotFoundError:
            raise RefusedError(f"The provider needs a C compiler, and there is no {compiler[0]}; set CC") from None
        if done.returncode:
            raise RefusedError(f"{compiler[0]} could not compile the provider")
        draft.replace(library)
