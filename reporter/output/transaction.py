"""Replace the files of a report as one transaction, under an inter-process lock.

A transaction writes the new files to `new/` in a staging directory, lists them in a journal, moves
the old files to `old/`, moves the new ones into the report, and commits by deleting the journal.
A remaining journal marks an interrupted transaction, which the next lock holder rolls back.
"""

import errno
import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from reporter import progress
from reporter.exceptions import OutputError, quote_value, summarize_error
from reporter.options import format_option
from reporter.output.checksums import (
    LOCK_FILE_NAME,
    REPORT_FILE_PATTERN,
    RESULTS_FILE_NAME,
    STAGING_DIRECTORY_NAME,
    has_checksum,
    parse_checksums,
    serialize_checksums,
)

LOCK_TIMEOUT_SECONDS = 60.0
_POLL_INTERVAL_SECONDS = 0.02
_JOURNAL_NAME = "journal"

if sys.platform == "win32":
    import msvcrt

    _OPEN_FLAGS = os.O_RDWR | os.O_CREAT

    def _lock_descriptor(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

    def _release_lock(descriptor: int, path: Path) -> None:
        os.close(descriptor)
        # This fails while another process has the file open; that process then deletes it.
        with suppress(OSError):
            path.unlink()

else:
    import fcntl

    _OPEN_FLAGS = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW

    def _lock_descriptor(descriptor: int) -> None:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            # Some network file systems have no locks; a single writer is still safe there.
            if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                raise

    def _release_lock(descriptor: int, path: Path) -> None:
        # Unlink first, so that no other process can lock the file and then lose it.
        with suppress(OSError):
            path.unlink()
        os.close(descriptor)


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Hold an exclusive lock on `directory`, waiting up to `LOCK_TIMEOUT_SECONDS` for it.

    The operating system releases the lock if its owner is killed.
    """
    path = directory / LOCK_FILE_NAME
    if path.is_symlink():
        raise OutputError(f"The lock file {path} is a symbolic link.", "Delete the link.")
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while (descriptor := _try_acquire_lock(path)) is None:
        if time.monotonic() >= deadline:
            raise OutputError(
                f"Another process is writing to {directory}, and has not finished within "
                f"{LOCK_TIMEOUT_SECONDS:g} seconds.",
                "Run the command again when that process has ended.",
            )
        time.sleep(_POLL_INTERVAL_SECONDS)
    try:
        yield
    finally:
        _release_lock(descriptor, path)


def _try_acquire_lock(path: Path) -> int | None:
    """Return a locked file descriptor for `path`, or None if another process holds the lock."""
    descriptor = os.open(path, _OPEN_FLAGS, 0o666)
    is_locked = False
    try:
        with suppress(BlockingIOError, PermissionError, FileNotFoundError):
            _lock_descriptor(descriptor)
            # The previous owner may have unlinked the file since it was opened here.
            is_locked = os.path.samestat(os.fstat(descriptor), path.stat())
    finally:
        if not is_locked:
            os.close(descriptor)
    return descriptor if is_locked else None


def recover_report(path: Path) -> None:
    """Wait for a running transaction at `path`, or roll back an interrupted one.

    `path` is a report directory or its `results.json`. Without a transaction, nothing is written.
    """
    directory = path.parent if path.name == RESULTS_FILE_NAME and not path.is_dir() else path
    staging = directory / STAGING_DIRECTORY_NAME
    if not (os.path.lexists(staging) or os.path.lexists(directory / LOCK_FILE_NAME)):
        return
    try:
        with lock_report(directory):
            pass
    except OSError as error:
        # Without a journal the report is complete, so it can be read from read-only storage.
        if os.path.lexists(staging / _JOURNAL_NAME):
            raise OutputError(
                f"An unfinished write to {directory} cannot be rolled back: "
                f"{summarize_error(error)}.",
                "Close the files in that directory, then run `reporter verify` with write access.",
            ) from error


@contextmanager
def lock_report(directory: Path) -> Iterator[None]:
    """Hold the lock on `directory`, after rolling back any interrupted transaction."""
    with _lock_directory(directory):
        if _clean_up_transaction(directory):
            progress.log_warning(f"An interrupted write to {directory} was rolled back.")
        yield


def replace_report_files(
    directory: Path, files: Mapping[str, bytes], old_checksums: Mapping[str, str]
) -> None:
    """Replace the files named in `old_checksums` with `files`. The caller holds `lock_report`."""
    if unknown_names := [name for name in files if not REPORT_FILE_PATTERN.fullmatch(name)]:
        raise ValueError(f"REPORT_FILE_PATTERN does not match {unknown_names}.")
    staging = directory / STAGING_DIRECTORY_NAME
    try:
        # Not mkdtemp: on Windows its owner-only ACL stays on the files that are moved out of it.
        staging.mkdir()
        for name, content in files.items():
            write_synced_file(staging / "new" / name, content)
        write_synced_file(staging / "journal.tmp", serialize_checksums(files))
        _move_file(staging / "journal.tmp", staging / _JOURNAL_NAME)
        for name, checksum in old_checksums.items():
            if os.path.lexists(directory / name):
                _move_file(directory / name, staging / "old" / name)
                if not has_checksum(staging / "old" / name, checksum):
                    raise OutputError(
                        f"{directory / name} changed while the report was being replaced.",
                        f"Move it out of the directory, or choose another {format_option('out')}.",
                    )
        for name in files:
            _move_file(staging / "new" / name, directory / name)
        _remove_empty_parents(directory, old_checksums)
        (staging / _JOURNAL_NAME).unlink()
    finally:
        _clean_up_transaction(directory)


def write_synced_file(path: Path, content: bytes) -> None:
    """Create `path`, which must not exist, and flush `content` to storage."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def is_linked_subdirectory(directory: Path, name: str) -> bool:
    """Return whether a symbolic link or junction redirects the subdirectory `name`."""
    return Path(os.path.realpath(directory / name)) != directory.resolve() / name


def _clean_up_transaction(directory: Path) -> bool:
    """Delete the staging directory, after a rollback if needed. Return whether one was needed."""
    staging = directory / STAGING_DIRECTORY_NAME
    if not os.path.lexists(staging):
        return False
    _validate_subdirectories(directory, [STAGING_DIRECTORY_NAME])
    is_uncommitted = os.path.lexists(staging / _JOURNAL_NAME)
    if is_uncommitted:
        _roll_back_transaction(directory)
        (staging / _JOURNAL_NAME).unlink()
    # The report is complete by now, and the next command retries what cannot be deleted.
    shutil.rmtree(staging, ignore_errors=True)
    return is_uncommitted


def _roll_back_transaction(directory: Path) -> None:
    staging = directory / STAGING_DIRECTORY_NAME
    new_directory, old_directory = staging / "new", staging / "old"
    new_checksums = parse_checksums((staging / _JOURNAL_NAME).read_bytes())
    if not new_checksums:
        raise _make_staging_error(directory, "its journal is not a list of checksums")
    old_paths = [path for path in old_directory.rglob("*") if not path.is_dir()]
    old_names = [path.relative_to(old_directory).as_posix() for path in old_paths]
    old_names = [name for name in old_names if REPORT_FILE_PATTERN.fullmatch(name)]
    # The journal is untrusted input, so validate every path before the first move.
    for name in new_checksums:
        if not REPORT_FILE_PATTERN.fullmatch(name):
            raise _make_staging_error(directory, f"{quote_value(name)} is not a report file")
    parents = {
        (root / name).parent.relative_to(directory).as_posix()
        for root in (directory, new_directory, old_directory)
        for name in (*new_checksums, *old_names)
    }
    _validate_subdirectories(directory, sorted(parents))

    for name, checksum in new_checksums.items():
        is_installed = not os.path.lexists(new_directory / name)
        if is_installed and has_checksum(directory / name, checksum):
            _move_file(directory / name, new_directory / name)
    for name in old_names:
        _move_file(old_directory / name, directory / name)
    _remove_empty_parents(directory, new_checksums)


def _validate_subdirectories(directory: Path, names: Iterable[str]) -> None:
    for name in names:
        if is_linked_subdirectory(directory, name):
            raise _make_staging_error(directory, f"{name} is a symbolic link")


def _make_staging_error(directory: Path, reason: str) -> OutputError:
    return OutputError(
        f"The write recorded in {directory / STAGING_DIRECTORY_NAME} cannot be rolled back: "
        f"{reason}.",
        "Move that directory elsewhere; its `old` subdirectory holds any files that were replaced.",
    )


def _move_file(source: Path, target: Path) -> None:
    if os.path.lexists(target):
        raise OutputError(
            f"{target} was created or edited during an unfinished write of the report, so it "
            "will not be replaced.",
            "Move it out of the directory, and run the command again.",
        )
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


def _remove_empty_parents(directory: Path, names: Iterable[str]) -> None:
    for parent in {(directory / name).parent for name in names} - {directory}:
        with suppress(OSError):
            parent.rmdir()
