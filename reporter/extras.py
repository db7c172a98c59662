"""The error for an optional dependency that is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager

from reporter.exceptions import ConfigError


@contextmanager
def require_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn an `ImportError` in this context into an error that says how to install `extra`.

    `purpose` is the subject of the message, such as "Reading a Delta table".
    """
    try:
        yield
    except ImportError as error:
        raise ConfigError(
            f"{purpose} requires the package {error.name}, which is not installed.",
            f'Install it with: pip install "model-reporter[{extra}]"',
        ) from error
