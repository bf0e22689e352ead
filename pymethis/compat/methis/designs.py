"""Reads the arguments of MetHis's generate_params.py, such as 0.3/Dec/default/0-0.1, as patterns."""

import re
from collections.abc import Callable

from pymethis.errors import PymethisError
from pymethis.model.contributions import Constant, Decreasing, Increasing, Pulse, Pulses
from pymethis.model.patterns import Calendar, Pattern
from pymethis.model.sizes import ChangingSize, Step, StepwiseSize

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_ANY_SIZE, _ANY_SHARE = (10.0, 5000.0), (0.0, 1.0)


def parse_flag[Parsed](
    flag: str, text: str, parse: Callable[[list[str], Calendar], Parsed], calendar: Calendar
) -> Parsed:
    try:
        return parse([part.strip() for part in text.split("/")], calendar)
    except PymethisError as error:
        raise PymethisError(f"{flag} {text}: {str(error).rstrip('.')}.") from None


def size_schemes(parts: list[str], calendar: Calendar) -> list[Pattern]:
    """The patterns among which a simulation picks one."""
    if len(parts) != 3 or not parts[0].isdecimal() or parts[1].lower() not in ("con", "inc", "dec", "all"):
        raise PymethisError("write N0/SCHEME/RANGE, such as 1000/Con/500-2000, with one of Con, Inc, Dec and All")
    founding, scheme, last = int(parts[0]), parts[1].lower(), _range(parts[2], _ANY_SIZE)
    schemes: dict[str, Pattern] = {
        "con": StepwiseSize(founding=founding, steps=[Step(time=1, people=last)]),
        "inc": ChangingSize(pattern="increasing", founding=founding, last=last),
        "dec": ChangingSize(pattern="decreasing", founding=founding, last=last),
    }
    if scheme == "all":
        return list(schemes.values())
    schemes[scheme].check(calendar)
    return [schemes[scheme]]


def contribution_schemes(parts: list[str], calendar: Calendar) -> tuple[float | None, list[Pattern]]:
    """The founding share, or None for "default", and the patterns among which a simulation picks one."""
    founding, scheme, *rest = (*parts, "") if len(parts) == 1 else parts
    schemes: list[Pattern]
    match scheme.lower(), rest:
        case "con", [share]:
            schemes = [Constant(share=_range(share))]
        case ("inc" | "dec" | "all") as kind, [first, last]:
            ends = {"first": _range(first), "last": _range(last)}
            every = {"con": Constant(share=ends["last"]), "inc": Increasing(**ends), "dec": Decreasing(**ends)}
            schemes = list(every.values()) if kind == "all" else [every[kind]]
        case "pulse", [count, *shares] if count == str(len(shares)):
            schemes = [Pulses(pulses=[Pulse(share=_range(share)) for share in shares])] if shares else []
        case _:
            raise PymethisError(
                "write C0/Con/RANGE; C0/Inc/FIRST/LAST, or the same with Dec or All; or C0/Pulse/K and then K ranges"
            )
    for pattern in schemes:
        pattern.check(calendar)
    if founding.lower() == "default":
        return None, schemes
    if not re.fullmatch(_NUMBER, founding) or float(founding) > 1:
        raise PymethisError(f"the founding share must be from 0 to 1, or default, not {founding!r}")
    return float(founding), schemes


def _range(text: str, default: tuple[float, float] = _ANY_SHARE) -> tuple[float, float]:
    if text.lower() == "default":
        return default
    if not (found := re.fullmatch(f"({_NUMBER})(?:-({_NUMBER}))?", text)):
        raise PymethisError(f"{text!r} is not a range; write LOW-HIGH or default")
    one, other = float(found[1]), float(found[2] or found[1])
    return min(one, other), max(one, other)
