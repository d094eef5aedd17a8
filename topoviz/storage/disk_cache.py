"""Checksummed cache entries, so that a damaged file reads as a cache miss."""

from contextlib import suppress
from pathlib import Path
from uuid import uuid4
from zlib import crc32

CHECKSUM_LENGTH = 8


def compute_checksum(payload: bytes) -> bytes:
    return b"%08x" % crc32(payload)


def read_entry(path: Path) -> bytes | None:
    """Return the entry's payload, or None if the file is absent, unreadable or damaged."""
    try:
        with path.open("rb", buffering=0) as file:
            checksum, payload = file.read(CHECKSUM_LENGTH), file.readall()
    except OSError:
        return None
    return payload if checksum == compute_checksum(payload) else None


def write_entry(path: Path, payload: bytes) -> None:
    """Replace the entry atomically. No fsync is needed: the checksum detects a lost write."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid4().hex}.part")
    try:
        with temporary_path.open("wb") as file:
            file.writelines([compute_checksum(payload), payload])
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def read_text_entry(path: Path) -> str | None:
    payload = read_entry(path)
    return None if payload is None else payload.decode(errors="replace")


def try_write_text_entry(path: Path, text: str) -> None:
    """Cache `text` if possible. The caller has the value, so a read-only cache is no error."""
    with suppress(OSError):
        write_entry(path, text.encode(errors="replace"))
