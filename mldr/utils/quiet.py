"""Silencing what a library is known to say in vain. `MLDR_DEBUG=1` lets it speak."""

import logging
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager


@contextmanager
def quiet(levels: Mapping[str, int], noise: Sequence[str]) -> Iterator[None]:
    """Inside, these loggers have these levels, and a warning with any of `noise` is dropped."""
    with warnings.catch_warnings(), ExitStack() as restore:
        if not os.environ.get("MLDR_DEBUG"):
            warnings.filterwarnings("ignore", f"(?s).*({'|'.join(noise)})")
            for name, level in levels.items():
                logger = logging.getLogger(name)
                restore.callback(logger.setLevel, logger.level)
                logger.setLevel(level)
        yield
