"""Reading the user's text files."""

from pathlib import Path

from archwright.core.errors import InputError


def read_text(file: Path, max_bytes: int = 2**31) -> str:
    """Return the text of a UTF-8 file, without its byte-order mark and with normalized line endings.

    Raises:
        InputError: If the file can't be read, is not UTF-8, or is larger than `max_bytes`.
    """
    try:
        if file.stat().st_size > max_bytes:
            raise InputError(f"{file} is over the limit of {max_bytes // 1024:,} KiB")
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{file} is not UTF-8 text (see byte {error.start:,}); save it as UTF-8") from error
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from error
