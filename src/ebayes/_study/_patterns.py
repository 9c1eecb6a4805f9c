"""Read the patterns that a user writes: with level names, or with a number for each sample."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import permutations
from numbers import Real
from os import PathLike
from os.path import isfile
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ebayes._messages import listed, suggest
from ebayes._study._columns import categories, find_level, is_missing, label
from ebayes._study._request import as_list
from ebayes._study._source import Source
from ebayes._typing import BoolArray, IntArray
from ebayes.stats.patterns import PatternSet, all_patterns, chosen_patterns
from ebayes.stats.patterns._partitions import MAX_CONDITIONS_FOR_ALL

Pattern: TypeAlias = str | Sequence[Any]
Patterns: TypeAlias = Pattern | Sequence[Pattern] | PathLike[str]

_NUMBERS = re.compile(r"[\d\s,]+")
_SIGNS = re.compile(r"[=|<>]")
_NAME_AND_SIGN = re.compile(r'\s*(?:"(.*?)"|([^=|<>]*?))\s*(==?|[|<>]|$)')
_FORMS = "Write 'A = B | C', 'C < A = B', [['A', 'B'], ['C']], or a number for each sample, as in '1 1 2 2 0'."


def resolve_request(source: Source, given: dict[str, Any]) -> dict[str, Any]:
    """The arguments to change so that the study holds just the samples of the patterns, and patterns name levels."""
    written, groupby = _as_patterns(given["patterns"]), given["groupby"]
    numbers = None if written is None else _numbers(written, len(source.obs))
    if groupby is None and numbers is None:
        msg = "Say which conditions to compare: an `obs` column as `groupby`, or numeric `patterns` such as '1 1 2 2'."
        raise TypeError(msg)
    if numbers is None and given["groups"] is None:
        return {"patterns": written}
    used = source.mask(given["mask_obs"], "obs")
    if numbers is not None:
        used &= _in_every_pattern(numbers, source.obs.index)
        if groupby is None:
            return _from_numbers_alone(source, numbers, used, given)

    column = source.column(groupby, "groupby")
    labelled = used & ~is_missing(column)
    levels = categories(column[labelled])
    names, codes = levels.categories.tolist(), np.full(len(used), -1)
    codes[labelled] = levels.codes
    kept = _kept_levels(names, given)
    groups = [names[i] for i in kept]
    if numbers is not None:
        written = _as_blocks(
            np.array([_level_numbers(numbers[:, codes == i], names[i], groupby) for i in kept]).T, groups
        )
    return {"mask_obs": used & np.isin(codes, [-1, *kept]), "groups": groups, "patterns": written}


def pattern_set(written: Sequence[Pattern] | None, levels: Sequence[str], *, ordered: bool) -> PatternSet:
    """All patterns of the levels, or those written with their names. One that has a direction makes all ordered."""
    if written is None:
        return all_patterns(len(levels), ordered=ordered)
    parsed = [parse_pattern(pattern, levels) for pattern in written]
    ordered = bool(ordered) or any(sign == "<" for _, sign in parsed)
    rows = []
    for (codes, sign), pattern in zip(parsed, written, strict=True):
        if not (ordered and sign == "|"):
            rows.append(codes)
        elif codes.max() < MAX_CONDITIONS_FOR_ALL[True]:
            rows += [np.array(ranks)[codes] for ranks in permutations(range(codes.max() + 1))]
        else:
            msg = f"{pattern!r} has too many orders to fit them all. Write the ones that you want, with '<'."
            raise ValueError(msg)
    return chosen_patterns(rows, ordered=ordered)


def parse_pattern(pattern: Pattern, levels: Sequence[str]) -> tuple[IntArray, str | None]:
    """Each level's block, and the sign between the blocks: '|', '<', or None if none is written."""
    blocks, sign = _split(pattern) if isinstance(pattern, str) else (pattern, None)
    if not _is_list(blocks) or not all(map(_is_list, blocks)):
        msg = f"Cannot read {pattern!r} as a pattern. {_FORMS}"
        raise TypeError(msg)
    named = [(label(name), number) for number, block in enumerate(blocks) for name in block]
    # Spaces around a name are not read, so a level that has some is found without them.
    position = {level.strip(): i for i, level in enumerate(levels)} | {level: i for i, level in enumerate(levels)}
    if unknown := [name for name, _ in named if name not in position]:
        msg = (
            f"The pattern {pattern!r} names {unknown[0]!r}, which no sample in use has. {suggest(unknown[0], levels)} "
            "A name that holds one of = | < > needs double quotes, or the form [['A', 'B'], ['C']]."
        )
        raise ValueError(msg)
    times = np.bincount([position[name] for name, _ in named], minlength=len(levels))
    if np.any(times != 1):
        problem, wrong = ("repeats", times > 1) if times.max() > 1 else ("leaves out", times == 0)
        msg = (
            f"The pattern {pattern!r} {problem} {listed(np.array(levels)[wrong])}. A pattern names every level once. "
            "To analyse only some levels, list them in `groups`."
        )
        raise ValueError(msg)
    codes = np.zeros(len(levels), dtype=int)
    codes[[position[name] for name, _ in named]] = [number for _, number in named]
    return codes, sign


def _split(pattern: str) -> tuple[list[list[str]], str | None]:
    blocks: list[list[str]] = [[]]
    signs = set()
    for match in _NAME_AND_SIGN.finditer(pattern):
        blocks[-1].append(match[2] if match[1] is None else match[1])
        if not match[3]:
            break
        if match[3][0] != "=":
            signs.add(match[3])
            blocks.append([])
    if len(signs) > 1:
        msg = f"The pattern {pattern!r} mixes {listed(sorted(signs))}. Put one of them between all of its blocks."
        raise ValueError(msg)
    return (blocks[::-1], "<") if signs == {">"} else (blocks, next(iter(signs), None))


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | dict)


def _as_patterns(patterns: Any) -> list[Any] | None:
    """One pattern, several, or a file with one on each line, as a list."""
    if patterns is None:
        return None
    if isinstance(patterns, str | PathLike) and isfile(patterns):
        patterns = Path(patterns).read_text(encoding="utf-8-sig")
    elif isinstance(patterns, PathLike) or (
        isinstance(patterns, str) and not _SIGNS.search(patterns) and not _NUMBERS.fullmatch(patterns)
    ):
        msg = f"`patterns={str(patterns)!r}` is neither a file nor a pattern. {_FORMS}"
        raise ValueError(msg)
    if isinstance(patterns, str):
        patterns = [line for line in patterns.splitlines() if line.strip() and not line.lstrip().startswith("#")]
    if not _is_list(patterns) or isinstance(patterns, set | pd.DataFrame) or not (patterns := list(patterns)):
        msg = f"`patterns` must be a list of one or more patterns, or a file of them. {_FORMS}"
        raise TypeError(msg)
    return [patterns] if all(isinstance(item, Real) for item in patterns) else patterns


def _numbers(written: list[Any], n_samples: int) -> IntArray | None:
    """Patterns x samples, if the patterns are numeric."""
    rows = []
    for pattern in written:
        if isinstance(pattern, str) and _NUMBERS.fullmatch(pattern):
            rows.append([int(number) for number in pattern.replace(",", " ").split()])
        elif _is_list(pattern) and all(isinstance(item, Real) for item in pattern):
            rows.append(list(pattern))
    if not rows:
        return None
    if len(rows) < len(written):
        msg = "`patterns` mixes numbers for samples with names of levels. Write them all in one way."
        raise ValueError(msg)
    for position, row in enumerate(rows, start=1):
        if len(row) != n_samples or not all(number >= 0 and float(number).is_integer() for number in row):
            msg = (
                f"Pattern {position} needs a whole number for each of the {n_samples} samples in `obs`, with spaces "
                f"between them and 0 to leave one out, but has {len(row)}: {listed(row, 12)}."
            )
            raise ValueError(msg)
    return np.array(rows, dtype=int)


def _in_every_pattern(numbers: IntArray, names: pd.Index) -> BoolArray:
    if (in_some := numbers.any(axis=0) & ~numbers.all(axis=0)).any():
        msg = (
            f"Some patterns leave out {listed(names[in_some])} and others do not, so they would explain different "
            "data and could not be compared. Give each sample 0 in all patterns or in none."
        )
        raise ValueError(msg)
    if not numbers.any():
        msg = "The patterns leave out every sample. Number the samples to use from 1."
        raise ValueError(msg)
    return np.asarray(numbers.all(axis=0))


def _kept_levels(names: list[str], given: dict[str, Any]) -> list[int]:
    if given["groups"] is None:
        return list(range(len(names)))
    kept = {find_level(level, names, "groups", given["groupby"]) for level in as_list(given["groups"])}
    if given["reference"] is not None and (label(given["reference"]) != "rest" or "rest" in names):
        kept.add(find_level(given["reference"], names, "reference", given["groupby"]))
    # As in the other tools, one level alone is compared with the first.
    return sorted(kept | {0} if len(kept) < 2 else kept)


def _level_numbers(numbers: IntArray, level: str, groupby: str) -> IntArray:
    if (split := np.ptp(numbers, axis=1) > 0).any():
        msg = (
            f"Pattern {split.argmax() + 1} gives the samples of {level!r} different numbers, but they are one level of "
            f"{groupby!r}. The numbers follow the order of `obs`: check it, or leave `groupby` out."
        )
        raise ValueError(msg)
    return numbers[:, 0]


def _as_blocks(numbers: IntArray, names: Sequence[str]) -> list[list[list[str]]]:
    return [[[names[i] for i in np.flatnonzero(row == n).tolist()] for n in np.unique(row)] for row in numbers]


def _from_numbers_alone(source: Source, numbers: IntArray, used: BoolArray, given: dict[str, Any]) -> dict[str, Any]:
    """The conditions are the sets of samples that no pattern splits. They become the columns of a design."""
    if given["split_by"] is not None or given["design"] is not None:
        msg = "`split_by` and `design` need conditions with names. Put them in `obs`, and pass it as `groupby`."
        raise TypeError(msg)
    first = np.sort(np.unique(numbers[:, used], axis=1, return_index=True)[1])
    of_conditions, names = numbers[:, used][:, first], [f"c{i + 1}" for i in range(len(first))]
    if len(names) < 2:
        msg = "These patterns put all samples in one condition. Add one that gives them different numbers."
        raise ValueError(msg)
    members = np.array([np.all(numbers == column[:, None], axis=0) for column in of_conditions.T])
    design = pd.DataFrame(members.T.astype(float), index=source.obs.index, columns=names)
    contrasts = {f"{name} vs c1": {name: 1, "c1": -1} for name in names[1:]}
    return {"mask_obs": used, "patterns": _as_blocks(of_conditions, names), "design": design, "contrasts": contrasts}
