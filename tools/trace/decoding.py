"""Gives the text of a file in blocks, whatever its compression and encoding."""

from __future__ import annotations

import codecs
import gzip
import json
import os
import zlib
from collections.abc import Callable, Iterator
from io import BufferedReader

from .model import TraceError

MOST_BYTES = 2**30
BLOCK_BYTES = 2**18

Progress = Callable[[float], object]  # The argument is the share of the file that has been read.


def blocks_of(file: BufferedReader, progress: Progress) -> Iterator[str]:
    size, is_zipped = os.fstat(file.fileno()).st_size, file.peek(2)[:2] == b"\x1f\x8b"
    if not is_zipped:
        _check_size(size)
    read = (gzip.GzipFile(fileobj=file) if is_zipped else file).read
    try:
        data, total = read(BLOCK_BYTES), 0
        decoder = codecs.getincrementaldecoder(json.detect_encoding(data))()
        while data:
            _check_size(total := total + len(data))
            if size and file.seekable():
                progress(file.tell() / size)
            yield decoder.decode(data)
            data = read(BLOCK_BYTES)
    except EOFError:
        raise TraceError("it is truncated: its compressed data ends early") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise TraceError(f"its compressed data is damaged: {error}") from None
    except UnicodeError:
        raise TraceError("it is not a trace: it is not UTF-8 text") from None
    if decoder.getstate()[0]:
        raise TraceError("it is truncated: it ends inside a character")


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise TraceError(f"it is larger than the limit of {MOST_BYTES / 2**30:g} GiB uncompressed")
