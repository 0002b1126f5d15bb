"""Errors, warnings and signals as one line each on standard error."""

import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import click

USER_ERRORS = (ValueError, TypeError, OSError, MemoryError)


def say(kind: str, text: object) -> None:
    click.echo(f"{kind}: {one_line(text)}", err=True)


def one_line(text: object) -> str:
    """Names from files may hold line breaks, or codes that a terminal would obey."""
    return "".join(c if c.isprintable() else "?" for c in " ".join(str(text).split()))


def cause_of(error: BaseException) -> str:
    if isinstance(error, click.ClickException):
        return error.format_message()
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    is_explained = isinstance(error, USER_ERRORS) and str(error)
    return str(error) if is_explained else f"{type(error).__name__}: {error}"


@contextmanager
def brief_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say("warning", message)
        yield


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Leave by an exception, so that scratch is removed, also at a batch system's SIGTERM."""

    def stop(number: int, _: Any) -> NoReturn:
        say("error", f"stopped by {signal.Signals(number).name}")
        raise SystemExit(128 + number)

    earlier = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
