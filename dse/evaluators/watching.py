"""Digests for a fingerprint, and noticing that a file has changed while a campaign runs."""

import functools
import hashlib
from collections.abc import Mapping
from pathlib import Path

from dse.evaluators.protocol import Changed

#: A larger file, such as a trace, is known by its size and its first and last bytes.
HASHED_BYTES = 2**28


class Watched:
    """Files that the results depend on, each under the name that it has in a fingerprint."""

    def __init__(self, paths: Mapping[str, Path]) -> None:
        self._paths = dict(paths)
        self._stamps = {name: _stamp(path) for name, path in paths.items()}
        self.digests = {name: file_digest(path) for name, path in paths.items()}

    def check(self) -> None:
        """Raise if one of them was edited, rebuilt or removed."""
        for name, path in self._paths.items():
            if _stamp(path) != self._stamps[name] and file_digest(path) != self.digests[name]:
                raise Changed(
                    f"{path} has changed since the campaign was started, so no more runs were made. Put it back or, "
                    "if old and new results are comparable, run again with --accept-changes."
                )


def digest(content: bytes) -> str:
    """Return a short stand-in for a file or source text in a fingerprint."""
    return f"sha256:{hashlib.sha256(content).hexdigest()[:16]}"


def file_digest(path: Path, most: int = HASHED_BYTES) -> str:
    """Return the digest of a file, or of its size and its ends if it has more than `most` bytes."""
    try:
        status = path.stat()
        return _read_digest(path, status.st_size, status.st_ctime_ns, most)
    except OSError:
        return "unreadable"


def _stamp(path: Path) -> tuple[int, ...]:
    """Return what any change to a file changes, so that a worker need not read one that was left alone."""
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_ctime_ns


@functools.lru_cache(4096)
def _read_digest(path: Path, size: int, changed: int, most: int) -> str:
    with path.open("rb") as file:
        if size <= most:
            return digest(hashlib.file_digest(file, "sha256").digest())
        head = file.read(end := most // 64)
        file.seek(size - end)
        return digest(b"%d" % size + head + file.read())
