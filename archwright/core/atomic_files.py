"""Writing files so that a full disk or an interruption leaves the previous versions intact."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from archwright.core.temp_directories import create_temp_directory


def write_atomically(path: Path, content: bytes) -> None:
    """Atomically replace the contents of `path` with `content`. A symbolic link is followed."""
    if path.exists() and not path.is_file():  # Such as /dev/stdout.
        path.write_bytes(content)
        return
    path = path.resolve()
    with stage_files(path.parent) as staging_directory:
        (staging_directory / path.name).write_bytes(content)


@contextmanager
def stage_files(output_directory: Path, obsolete_names: Sequence[str] = ()) -> Iterator[Path]:
    """Yield an empty directory whose files move into `output_directory` when the block ends, after an fsync of each.

    Args:
        output_directory: Created if the block succeeds. Its other files are not affected.
        obsolete_names: Names of files to remove from `output_directory` after the move.
    """
    # A rename is atomic only within one file system, so the staging directory is as near to the output as possible.
    existing_ancestor = next(path for path in (output_directory, *output_directory.parents) if path.exists())
    with create_temp_directory(existing_ancestor, ".archwright-staging-") as temp_directory:
        staging_directory = temp_directory / "files"
        staging_directory.mkdir()
        yield staging_directory
        for path in staging_directory.iterdir():
            with path.open("rb") as file:
                os.fsync(file.fileno())
        if existing_ancestor != output_directory:
            output_directory.parent.mkdir(parents=True, exist_ok=True)
            staging_directory.rename(output_directory)
            return
        try:
            _move_files(staging_directory, output_directory, obsolete_names)
        except KeyboardInterrupt:  # Finish the move, or the directory would mix old and new files.
            _move_files(staging_directory, output_directory, obsolete_names)
            raise


def _move_files(source_directory: Path, output_directory: Path, obsolete_names: Sequence[str]) -> None:
    for path in list(source_directory.iterdir()):
        path.replace(output_directory / path.name)
    for name in obsolete_names:
        (output_directory / name).unlink(missing_ok=True)
