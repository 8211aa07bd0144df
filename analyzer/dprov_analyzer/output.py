"""Write files for the user atomically."""

import errno
import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import Final

_DESCRIPTOR_FOLDERS: Final = ("/dev/fd/", "/proc/")
# The folder takes no new file, or the file is a mount point, as one that is handed to a container is.
_IRREPLACEABLE: Final = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY)


def write_whole(path: Path, content: str | bytes) -> None:
    """Replace a file in one step, so that a reader or a crash never finds it half written.

    A link is followed, and the file keeps its permissions. What cannot be replaced, such as a pipe or
    /dev/stdout, is written in place. Text is saved as UTF-8.
    """
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    try:
        _write(path, data)
    except BrokenPipeError:
        # The reader closed the pipe, as `head` does.
        pass
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def _write(path: Path, data: bytes) -> None:
    try:
        old = path.stat()
    except FileNotFoundError:
        _replace(path, data, None)
        return
    if descriptor := standard_stream(path):
        # Opening the path again would truncate what has been printed to it so far.
        with open(descriptor, "wb", closefd=False) as stream:
            stream.write(data)
    elif not stat.S_ISREG(old.st_mode) or os.path.abspath(path).startswith(_DESCRIPTOR_FOLDERS):
        path.write_bytes(data)
    else:
        # Fail if the file is read-only, which a rename would ignore.
        os.close(os.open(path, os.O_WRONLY))
        try:
            _replace(path, data, old)
        except OSError as error:
            if error.errno not in _IRREPLACEABLE:
                raise
            path.write_bytes(data)


def standard_stream(path: Path) -> int | None:
    """Return 1 if the path leads to standard output, and 2 for standard error."""
    for descriptor in (1, 2):
        with suppress(OSError):
            file = path.stat()
            # Windows numbers no device or pipe, so all of those would look alike.
            if file.st_ino and os.path.samestat(file, os.fstat(descriptor)):
                return descriptor
    return None


def _replace(path: Path, data: bytes, old: os.stat_result | None) -> None:
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    # Hidden, so that one left by a crash is not read with the rest of the folder.
    draft = path.with_name(f".{os.urandom(8).hex()}.tmp")
    mode = 0o600 if old else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if old:
            _copy_permissions(old, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _copy_permissions(old: os.stat_result, draft: Path) -> None:
    """Copy the owner and mode where that is allowed: only root may change an owner."""
    if hasattr(os, "chown"):
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.chown(draft, owner, group)
    with suppress(OSError):
        draft.chmod(stat.S_IMODE(old.st_mode))
