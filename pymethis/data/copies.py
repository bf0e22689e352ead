"""Finds people who are in a file twice, under two names."""

from collections.abc import Iterable, Sequence

from numpy.typing import NDArray

from pymethis.messages import list_some


def find_copies(people: Iterable[NDArray]) -> dict[int, int]:
    """For each person whose values are exactly an earlier one's, that one's number."""
    firsts: dict[int, int] = {}
    originals = (firsts.setdefault(hash(values.tobytes()), number) for number, values in enumerate(people))
    return {number: original for number, original in enumerate(originals) if original != number}


def cautions_of_copies(file: str, names: Sequence[str], people: Iterable[NDArray], remedy: str) -> list[str]:
    """One caution, or none."""
    copies = [f"{names[copy]} = {names[original]}" for copy, original in find_copies(people).items()]
    return [f"In {file}, some samples have exactly the data of another ({list_some(copies)}). {remedy}"] * bool(copies)
