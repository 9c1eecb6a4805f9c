"""How ebayes speaks to its user: warnings, the log, progress bars and the wording that errors share."""

import difflib
import inspect
import logging
import time
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

logger = logging.getLogger("ebayes")

PROGRESS_AFTER_SECONDS = 2.0
_call_started: ContextVar[float | None] = ContextVar("call_started", default=None)


class EbayesWarning(UserWarning):
    """Something was left out of an analysis, such as a sample or a stratum."""


class ConvergenceWarning(EbayesWarning):
    """An iterative fit reached its iteration limit."""


def warn(message: str, category: type[Warning] = EbayesWarning) -> None:
    """Warn, pointing at the user's line and not at ours."""
    package = str(Path(__file__).parent)
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listed(values: Iterable[object], limit: int = 8) -> str:
    """Quote the first few values, and count the rest."""
    quoted = [repr(str(value)) for value in values]
    rest = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest if quoted else "none"


def suggest(name: object, known: Iterable[object]) -> str:
    """The end of a message about a name that does not exist: its near match, and what does exist."""
    names = [str(value) for value in known]
    by_folded = {value.casefold().strip(): value for value in names}
    near = difflib.get_close_matches(str(name).casefold().strip(), by_folded, n=1)
    hint = f"Did you mean {by_folded[near[0]]!r}? " if near else ""
    return f"{hint}Available: {listed(names, 12)}."


def check_choice(argument: str, value: object, choices: Collection[object]) -> None:
    """Refuse an option that is not one of `choices`."""
    if value not in list(choices):
        msg = f"`{argument}={value!r}` is not an option. {suggest(value, choices)}"
        raise ValueError(msg)


def check_fraction(argument: str, value: float) -> None:
    """Refuse a level or proportion that is not strictly between 0 and 1."""
    if not 0 < value < 1:
        msg = f"`{argument}` must lie between 0 and 1, such as 0.05 for 5%, but is {value!r}."
        raise ValueError(msg)


def check_count(argument: str, value: object, least: int = 1) -> None:
    """Refuse what is not a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        msg = f"`{argument}` must be a whole number, {least} or more, but is {value!r}."
        raise ValueError(msg)


@contextmanager
def timed_call() -> Iterator[None]:
    """Start the clock for progress bars, so that a long run of short steps shows them too."""
    token = _call_started.set(_call_started.get() or time.monotonic())
    try:
        yield
    finally:
        _call_started.reset(token)


def progress(items: Iterable[T], total: int, description: str) -> Iterator[T]:
    """Yield `items`, with a progress bar once the call has taken two seconds and this loop long enough to be seen."""
    loop_started = time.monotonic()
    show_from = max((_call_started.get() or loop_started) + PROGRESS_AFTER_SECONDS, loop_started + 0.25)
    remaining = _with_own_clocks(items)
    for done, item in enumerate(remaining, start=1):
        yield item
        if done < total and time.monotonic() > show_from:
            from tqdm import tqdm

            yield from tqdm(remaining, desc=description, total=total, initial=done, leave=False)


def _with_own_clocks(items: Iterable[T]) -> Iterator[T]:
    """A loop inside another gets a bar only if that one round of the outer loop takes two seconds."""
    call_started = _call_started.get()
    for item in items:
        _call_started.set(call_started and time.monotonic())
        yield item
    _call_started.set(call_started)
