"""Telling, from its first bytes, what a file holds in place of what was expected."""

from __future__ import annotations

from ge_mlir.support.errors import GeError, Location, require

ONNX_SUFFIXES = (".onnx", ".onnxtxt")
TORCH_SUFFIXES = (".pt", ".pth", ".pt2", ".tsir")
MODEL_SUFFIXES = (*ONNX_SUFFIXES, ".mlir", ".air", *TORCH_SUFFIXES)

HEAD_BYTES = 64
_LFS_POINTER = b"version https://git-lfs"
_KINDS = {
    _LFS_POINTER: "a Git LFS pointer; fetch it with 'git lfs pull'",
    b"<!doctype html": "a web page; download the file itself",
    b"ml\xefr": "MLIR bytecode; print it as text with mlir-opt",
    b"\x1f\x8b\x08": "a gzip archive; unpack it",
}


def refuse_other_kinds(head: bytes, expected: str) -> None:
    """Refuse a file whose first `HEAD_BYTES` show a common mix-up, such as a Git LFS pointer."""
    for start, kind in _KINDS.items():
        if head.lower().startswith(start):
            raise GeError(f"expected {expected}, found {kind}")


def refuse_lfs_pointer(head: bytes, expected: str) -> None:
    """Refuse only a Git LFS pointer: raw weights may start like any other kind of file."""
    require(not head.startswith(_LFS_POINTER), expected, _KINDS[_LFS_POINTER])


def check_binary_head(head: bytes, expected: str) -> None:
    """Refuse a binary file that is empty, of another kind, or starts with a byte order mark."""
    refuse_other_kinds(head, expected)
    if not head:
        raise GeError(f"expected {expected}, found an empty file")
    if head.startswith((b"\xff\xfe", b"\xfe\xff", b"\xef\xbb\xbf")):
        advice = "PowerShell's '>' and text editors damage binary files"
        raise GeError(f"expected {expected}, found text with a byte order mark; {advice}")


def check_format_version(found: int | None, newest: int, file: str = "") -> None:
    if found not in range(1, newest + 1):
        expected = f"1 to {newest}" if newest > 1 else 1
        advice = "a newer release of ge-mlir may read it"
        raise GeError(
            f"expected format version {expected}, found {found}; {advice}", Location(file)
        )
