"""A file's bytes and text: unpacked, within limits, and with clear errors."""

import codecs
import io
import lzma
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import charset_normalizer
import fsspec
import pyarrow as pa
from python_calamine import CalamineError

from llm4gcl_core.data.table import MAX_CELL, cell_too_long
from llm4gcl_core.errors import InputError

MAX_BYTES = 4 * 2**30  # unpacked
# No real table packs this well, and a file that does is refused before much is unpacked.
MAX_RATIO, RATIO_APPLIES_FROM = 100, 2**30
COMPRESSIONS = (".gz", ".bz2", ".xz", ".zip")
WITHOUT_LINES = (".json", ".graphml", ".parquet", ".xlsx", ".npz")
DAMAGED = (
    OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException,
    CalamineError,
)  # fmt: skip


def format_of(path: Path) -> str:
    name = Path(path.name.lower())
    return Path(name.stem).suffix or ".csv" if name.suffix in COMPRESSIONS else name.suffix


def stem_of(path: Path) -> str:
    """A file's name, without its format and compression."""
    return Path(path.stem).stem if path.suffix.lower() in COMPRESSIONS else path.stem


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """What goes wrong in reading `path` becomes an error for the user."""
    try:
        yield
    except MemoryError:
        raise InputError(f"There is not enough memory to read {path}.") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text.") from None
    except DAMAGED as error:
        raise InputError(f"Cannot read {path}: {error}") from error


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """Open a file, unpacking it if need be."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    with explained(path), path.open("rb") as raw:
        if path.suffix.lower() == ".zip":
            archive = zipfile.ZipFile(raw)
            members = [m for m in archive.namelist() if m[-1] != "/" and "__MACOSX" not in m]
            if len(members) != 1:
                raise InputError(f"{path} must hold one file, and holds {len(members)}.")
            yield archive.open(members[0])
        else:
            codec = fsspec.utils.infer_compression(path.name)
            yield fsspec.compression.compr[codec](raw, mode="rb")


def text_lines(path: Path) -> Iterator[str]:
    """Stream a published dump, which may be larger than the limit."""
    with opened(path) as file:
        yield from io.TextIOWrapper(file, "utf-8-sig")


def require_size(path: Path, unpacked: int) -> None:
    packed = path.stat().st_size
    if max(packed, unpacked) > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 2**30} GiB, unpacked.")
    if unpacked > max(RATIO_APPLIES_FROM, MAX_RATIO * packed):
        raise InputError(
            f"{path} unpacks to over {MAX_RATIO} times its size, and the limit for such a file is "
            f"{RATIO_APPLIES_FROM // 2**30} GiB."
        )


def read_bytes(path: Path) -> bytes:
    """The whole file. It is measured first, so that refusing it takes no memory."""
    has_lines = format_of(path) not in WITHOUT_LINES
    with opened(path) as file:
        size = 0
        while chunk := file.read(MAX_CELL):
            size += len(chunk)
            require_size(path, size)
            if has_lines and len(chunk) == MAX_CELL and b"\n" not in chunk and b"\r" not in chunk:
                raise cell_too_long(str(path))
    with opened(path) as file:
        return file.read(size)


def read_archive(path: Path) -> IO[bytes]:
    """A file in a format that is itself a zip archive, such as xlsx or npz."""
    file = io.BytesIO(read_bytes(path))
    require_size(path, sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
    file.seek(0)
    return file


def read_text(path: Path, encoding: str | None = None) -> str:
    """The text of a file that is UTF-8, has a byte-order mark, or is in the named encoding."""
    try:
        named = [codecs.lookup(encoding).name] if encoding else []
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}.") from None
    # With next to no sample and no threshold, validity decides, and not how the text looks.
    match = charset_normalizer.from_bytes(
        read_bytes(path),
        cp_isolation=["utf_8", "utf_16", "utf_32", *named],
        steps=1,
        chunk_size=2,
        threshold=math.inf,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise not_text(path, encoding)
    return str(match).replace("\r\n", "\n").replace("\r", "\n")


def not_text(path: Path, encoding: str | None) -> InputError:
    return InputError(
        f"{path} is not {encoding or 'UTF-8'} text. Save it as UTF-8 or, if all of it is in one "
        "other encoding, name that with encoding (--encoding cp1252, --encoding utf-16-le, ...)."
    )
