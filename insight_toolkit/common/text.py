"""Text for people: scores, and text that is safe to put on a terminal."""

import keyword
import math
import re

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_control_characters(text: str) -> str:
    """Spell out the characters that a terminal would obey, keeping tabs and line ends."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def pluralize(noun: str) -> str:
    """Return the regular English plural: "ghosts", "enemies", "boxes", "torpedoes"."""
    if re.search("[^aeiou]y$", noun):
        return f"{noun[:-1]}ies"
    return noun + ("es" if re.search("([sxz]|[cs]h|pedo|hero)$", noun) else "s")


def format_score(mean: float, interval: tuple[float, float] | None = None) -> str:
    """Return "13.9" or, with an `interval`, "13.9 [12.4, 15.2]": three significant digits at any scale."""
    magnitude = max(abs(value) for value in (mean, *(interval or ())))
    decimals = max(0, 2 - math.floor(math.log10(magnitude))) if 0 < magnitude < math.inf else 0
    first, *bounds = (f"{value:z.{decimals}f}" for value in (mean, *(interval or ())))
    return f"{first} [{', '.join(bounds)}]" if bounds else first


def check_variable_name(name: str) -> str:
    """Return `name`. Raises `ValueError` unless policy text can read a variable of that name."""
    is_reserved = keyword.iskeyword(name) or re.fullmatch(r"(?i)abs|exp|min|max|sum|(logit|action)_.*", name)
    if is_reserved or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,79}", name):
        raise ValueError(
            f"'{name}' cannot name a variable. Use letters, digits and underscores, and avoid Python's "
            "keywords, function names and the prefixes logit_ and action_"
        )
    return name
