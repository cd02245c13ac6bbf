"""Tests an audit's effects for significance, and summarizes them in sentences."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from insight_toolkit.runs.audit import Effect

FALSE_DISCOVERY_RATE = 0.05


def find_significant_rows(differences: np.ndarray) -> np.ndarray:
    """Return which rows of `differences` (effects, episodes) have a nonzero mean, by Benjamini-Hochberg."""
    episode_count = differences.shape[1]
    with np.errstate(divide="ignore", invalid="ignore"):
        statistics = abs(differences.mean(1)) / differences.std(1, ddof=1) * np.sqrt(episode_count)
    p_values = np.nan_to_num(2 * stats.t.sf(statistics, episode_count - 1), nan=1)
    return np.atleast_1d(stats.false_discovery_control(p_values) < FALSE_DISCOVERY_RATE)


def summarize_effects(effects: Sequence[Effect], unread_classes: Sequence[str]) -> list[str]:
    significant = sorted(
        (each for each in effects if each.is_significant), key=lambda each: -abs(each.difference)
    )
    drops = [effect for effect in significant if effect.difference < 0]
    inputs = [effect for effect in drops if effect.kind in ("hide", "freeze", "freeze_variable")]
    lines = [effect for effect in drops if effect.kind == "remove_line"]
    line_numbers = dict.fromkeys(str(effect.line_number) for effect in lines)
    findings = {
        "The score depends on": dict.fromkeys(effect.target for effect in inputs),
        "The policy does not read": unread_classes,
        "The score depends on line" + "s" * (len(line_numbers) > 1): line_numbers,
        "The score falls after": [each.description for each in drops if each not in (*inputs, *lines)],
        "The score rises after": [effect.description for effect in significant if effect.difference > 0],
    }
    sentences = [
        f"{opening} {_join_phrases(list(phrases))}." for opening, phrases in findings.items() if phrases
    ]
    if effects and not significant:
        sentences.append(
            "No intervention changes the score significantly. More episodes detect smaller changes."
        )
    return sentences


def _join_phrases(phrases: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))
