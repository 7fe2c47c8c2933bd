"""The steps that make a change to files survive a power cut."""

import errno
import os
import shutil
from pathlib import Path

# Failures that pass, and that say nothing against what is already on disk.
SHORTAGES = frozenset({errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EMFILE, errno.ENFILE})


def sync(path: Path) -> None:
    """Flush a file's content, or a folder's list of names."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(path: Path) -> None:
    path.mkdir(exist_ok=True)
    sync(path.parent)


def replace(path: Path, content: bytes) -> None:
    """After a crash the file holds the old content or the new, never a mixture."""
    draft = path.with_name(f"{path.name}.new")
    draft.write_bytes(content)
    sync(draft)
    draft.replace(path)
    sync(path.parent)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
