"""The one exception that reaches users as a message rather than a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """An error that the user can fix. The command line prints its message and exits with status 2."""


def format_suggestion(word: str, choices: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the choice closest to `word`, or "" when none is close."""
    folded = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(word.casefold(), folded, n=1)
    return f" Did you mean '{folded[matches[0]]}'?" if matches else ""


class DivergenceError(UserError):
    """A loss or a weight became NaN or infinite in the stage named `stage`."""

    def __init__(self, stage: str) -> None:
        super().__init__(
            f"The loss in the {stage} stage became NaN or infinite. The last good checkpoint is intact. "
            "A lower learning rate usually helps."
        )
