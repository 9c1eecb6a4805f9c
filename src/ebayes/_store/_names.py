"""Names that every file format can hold."""

import re
from collections.abc import Iterable, Sequence

#: The entry of `uns`, and the prefix in `varm`, of what the `pp` steps record.
RECORDS = "ebayes"


def check_key(key: object, argument: str = "key_added") -> None:
    """Refuse a key that could not be saved."""
    if not isinstance(key, str) or not key.strip(". ") or re.search(r"[/\\\x00]|^[_.]", key) or key == RECORDS:
        msg = (
            f"`{argument}={key!r}` cannot be saved to a file. Use text without slashes that starts with a letter or "
            f"digit, other than {RECORDS!r}."
        )
        raise ValueError(msg)


def safe_names(labels: Iterable[str]) -> list[str]:
    """Each label with every run of other characters than letters and digits made `_`, numbered where two collide."""
    names: list[str] = []
    taken: set[str] = set()
    for label in labels:
        name = stem = re.sub(r"[\W_]+", "_", label)
        number = 1
        # Zarr keeps each name as a folder, and some file systems ignore case.
        while name.casefold() in taken:
            number += 1
            name = f"{stem}_{number}"
        names.append(name)
        taken.add(name.casefold())
    return names


def comparison_suffixes(comparisons: Sequence[str]) -> list[str]:
    """What each comparison's columns end in. An only comparison needs no suffix."""
    return [f"_{name}" for name in safe_names(comparisons)] if len(comparisons) > 1 else [""]
