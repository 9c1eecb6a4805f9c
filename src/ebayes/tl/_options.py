"""What a tool says to an option that it, or one of its methods, cannot take."""

from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


def explains_missing(reasons: Mapping[tuple[str, ...], str]) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Make a tool say why it lacks some arguments that other tools take, and what to do instead."""
    reason_for = {name: reason for names, reason in reasons.items() for name in names}

    def decorate(tool: Callable[P, R]) -> Callable[P, R]:
        @wraps(tool)
        def checked(*args: P.args, **kwargs: P.kwargs) -> R:
            if missing := [name for name in kwargs if name in reason_for]:
                msg = f"`tl.{tool.__name__}` takes no `{missing[0]}`. {reason_for[missing[0]]}"
                raise TypeError(msg)
            return tool(*args, **kwargs)

        return checked

    return decorate


def check_left_out(given: Mapping[str, Any], names: Iterable[str], owner: str, **defaults: str) -> None:
    """Refuse options that belong to the method `owner`, unless they are off or have the value in `defaults`."""
    passed = [name for name in names if not _is_off(given[name])]
    passed += [name for name, default in defaults.items() if given[name] != default]
    if passed:
        method, what = getattr(given["method"], "name", given["method"]), " or ".join(f"`{name}`" for name in passed)
        msg = f'`method="{method}"` cannot take {what}. Leave that out, or use `method="{owner}"`.'
        raise ValueError(msg)


def _is_off(value: Any) -> bool:
    return value is None or value is False or (isinstance(value, list | tuple) and not value)
