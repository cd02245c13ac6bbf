"""Orders the terms of a relational policy by idea, and says in a few words what each one does."""

from insight_plugins.symbolic.relational.terms import DIRECTION_GROUPS, Factor, Shape, Term

ELONGATION = 2
"""A field with one range this many times the other is described as a line, not as a neighborhood."""


def describe_terms(terms: list[Term]) -> list[tuple[Term, str]]:
    """Return `terms`, which share a target, with comments. A correction follows the term it corrects."""
    ideas: dict[str, list[Term]] = {}
    for term in sorted(terms, key=lambda term: -term.influence):
        ideas.setdefault(_describe_effect(term.factors[:1], True), []).append(term)
    described = []
    for idea in ideas.values():
        first, *others = sorted(idea, key=lambda term: len(term.factors))
        described.append((first, _describe_term(first)))
        described += [(term, _describe_correction(term, first)) for term in others]
    return described


def _describe_term(term: Term) -> str:
    if term.target not in DIRECTION_GROUPS:
        effect = f"{'press' if term.weight > 0 else 'release'} {term.target}"
        conditions = term.factors
    elif term.factors and term.factors[0].is_directional:
        effect, conditions = _describe_effect(term.factors[:1], term.weight > 0), term.factors[1:]
    else:
        direction = {"horizontal": "sideways", "vertical": "up or down"}.get(term.target, term.target)
        effect = f"{'move' if term.weight > 0 else 'avoid moving'} {direction}".rstrip()
        conditions = term.factors
    return " ".join([effect, " and ".join(map(_describe_condition, conditions))]).rstrip()


def _describe_correction(term: Term, first: Term) -> str:
    if len(first.factors) != 1 or term.target not in DIRECTION_GROUPS:
        return _describe_term(term)
    degree = "more" if (term.weight > 0) == (first.weight > 0) else "less"
    if len(term.factors) == 2:
        return f"{degree} so {_describe_condition(term.factors[1])}"
    if term.factors[0].shape != first.factors[0].shape:
        return _describe_term(term)
    is_nearer = sum(term.factors[0].ranges) < sum(first.factors[0].ranges)
    return f"{degree} so {'at short range' if is_nearer else 'at long range'}"


def _describe_effect(factors: tuple[Factor, ...], is_positive: bool) -> str:
    if not factors:
        return ""
    factor = factors[0]
    if factor.variable:
        # A decay is large where its input is low.
        return factor.variable.effects[is_positive != (factor.shape == Shape.DECAY)]
    verbs = {
        "near": ("keep away from", "go towards"),
        "level": ("keep out of line with", "line up with"),
        "straight": ("turn away from", "head straight for"),
    }[_classify_field(factor)]
    return f"{verbs[is_positive]} {factor.source.replace('_', ' ')}"


def _describe_condition(factor: Factor) -> str:
    if factor.variable:
        return factor.variable.conditions[factor.shape != Shape.DECAY]
    relation = {"near": "near", "level": "nearly level", "straight": "straight ahead"}[
        _classify_field(factor)
    ]
    return f"with {factor.source.replace('_', ' ')} {relation}"


def _classify_field(factor: Factor) -> str:
    ahead, aside = factor.ranges
    return "level" if aside > ELONGATION * ahead else "straight" if ahead > ELONGATION * aside else "near"
