"""Serialise dataclasses to a zip of JSON and safetensors. Reading one executes no code."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

import msgspec
import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from topoviz.arrays import Array
from topoviz.errors import TopovizError
from topoviz.storage.migrations import FORMAT, Document

MAX_BYTES = 4 << 30  # uncompressed
# Studies compress about twofold, so a large archive with a far higher ratio is not one.
MAX_COMPRESSION_RATIO = 50
MAX_BYTES_AT_ANY_RATIO = 256 << 20


def encode_archive(value: object) -> bytes:
    arrays: dict[str, Array] = {}

    def encode_array(item: Array | np.generic) -> object:
        if isinstance(item, np.generic):
            return item.item()
        arrays[name := str(len(arrays))] = np.ascontiguousarray(item)
        return {"array": name}

    members = {
        "format.json": msgspec.json.encode({"format": FORMAT}),
        "contents.json": msgspec.json.encode(value, enc_hook=encode_array),
        "arrays.safetensors": safetensors.numpy.save(arrays),
    }
    with ZipFile(buffer := BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(ZipInfo(name), data, ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()


def read_archive[T](
    path: Path, value_type: type[T], migrate: Callable[[Document, int], None] | None = None
) -> T:
    """Read a `value_type`. `migrate(document, version)` first updates its JSON in place."""
    with report_damage(path):
        with ZipFile(path) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()))
            version = msgspec.json.decode(archive.read("format.json"))["format"]
            if version > FORMAT:
                raise TopovizError(
                    f"{path.name} is in format {version}, newer than this topoviz reads "
                    f"({FORMAT}). Upgrade topoviz."
                )
            arrays = safetensors.numpy.load(archive.read("arrays.safetensors"))
            document = msgspec.json.decode(archive.read("contents.json"))
        if migrate:
            migrate(document, version)
        return msgspec.convert(
            document,
            value_type,
            str_keys=True,
            dec_hook=lambda _, reference: arrays[reference["array"]],
        )


@contextmanager
def report_damage(path: Path) -> Iterator[None]:
    """Convert an error in decoding or validating the archive at `path` to a `TopovizError`."""
    try:
        yield
    except MemoryError:
        raise TopovizError(f"There is not enough memory to open {path.name}.") from None
    except (
        BadZipFile,
        EOFError,
        LookupError,
        RuntimeError,
        SafetensorError,
        TypeError,
        ValueError,
        msgspec.DecodeError,
        zlib.error,
    ) as error:
        raise TopovizError(f"{path.name} is damaged, or is not a study: {error}") from error


def check_size(path: Path, uncompressed_bytes: int) -> None:
    """Refuse an archive that would exhaust memory, before decompressing any of it."""
    file_bytes = path.stat().st_size
    limit = min(MAX_BYTES, max(MAX_BYTES_AT_ANY_RATIO, MAX_COMPRESSION_RATIO * file_bytes))
    if uncompressed_bytes > limit:
        raise TopovizError(
            f"{path.name} unpacks to {uncompressed_bytes >> 20:,} MB; the limit for a file of "
            f"{file_bytes >> 20:,} MB is {limit >> 20:,} MB."
        )
