"""The opening of an explanation: a strategy's findings as sentences, and the evidence for each."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from insight_toolkit.api import Action
from insight_toolkit.explanation.analysis import events, findings
from insight_toolkit.explanation.analysis.events import Outcome, Precursor
from insight_toolkit.explanation.analysis.findings import NEAR_FRACTION, Attraction, Finding
from insight_toolkit.explanation.analysis.sample import Sample
from insight_toolkit.explanation.analysis.strategy import Strategy
from insight_toolkit.explanation.text.phrases import (
    describe_class,
    describe_extreme,
    describe_quantity,
    escape_markdown,
    format_list,
    format_percent,
)
from insight_toolkit.observations.features.base import PLAYER

MAX_OPENING_WORDS = 120
MAX_LISTED_NAMES = 5
MAX_ALIGNMENT_COUNT = 3
MIN_STRONG_MARGIN = 0.25
"""An attraction with a smaller margin is qualified by "sometimes"."""
AXIS_PHRASES = ("left and right", "up and down")
SIDE_NAMES = (("left", "right"), ("top", "bottom"))
RELATIVE_SIDES = ((" on its left", " on its right"), (" above it", " below it"))
DIRECTION_NAMES = (("left", "right"), ("up", "down"))


class Sentence(NamedTuple):
    text: str
    findings: Sequence[Finding]
    """What it asserts."""
    priority: int
    """When the opening is too long, the sentence with the highest number is left out first."""


def write_opening(strategy: Strategy) -> list[Sentence]:
    """Return the sentences that fit in `MAX_OPENING_WORDS`, in reading order."""
    sentences = list(_Writer(strategy).write_sentences())
    while sum(len(each.text.split()) for each in sentences) > MAX_OPENING_WORDS:
        sentences.remove(max(reversed(sentences), key=lambda each: each.priority))
    return sentences


def render_opening(strategy: Strategy) -> str:
    text = " ".join(sentence.text for sentence in write_opening(strategy))
    return text or "No statement about its strategy held in the episodes that were recorded."


class _Writer:
    def __init__(self, strategy: Strategy) -> None:
        self._sample, self._measurements = strategy.test_sample, strategy.measurements
        self._findings = sorted(strategy.findings, key=lambda each: -strategy.measurements[each].margin)

    def _select[F](self, kind: type[F]) -> list[F]:
        return [each for each in self._findings if isinstance(each, kind)]

    def _describe(self, name: str, adjective: str = "") -> str:
        if name in self._sample.classes:
            return describe_class(self._sample.classes[name], adjective)
        return describe_quantity(self._sample.states.variables[name])

    def _write_list[F: Finding](
        self, template: str, items: list[F], describe: Callable[[F], str], priority: int, word: str = "and"
    ) -> Iterator[Sentence]:
        if items := items[:MAX_LISTED_NAMES]:
            yield Sentence(template.format(format_list(list(map(describe, items)), word)), items, priority)

    def write_sentences(self) -> Iterator[Sentence]:
        select, write_list, variables = self._select, self._write_list, self._sample.states.variables
        yield from self._write_attractions()
        for momentum in (each for each in select(findings.Anticipation) if each.class_name == PLAYER):
            text = (
                "It prefers to keep going the way it is moving."
                if momentum.sign > 0
                else "It brakes against its own motion."
            )
            yield Sentence(text, [momentum], 2)
        yield from write_list(
            "Up close, it seldom steers towards or away from {}.",
            select(findings.Neutrality),
            lambda each: self._describe(each.class_name),
            3,
            "or",
        )
        yield from self._write_responses()
        yield from self._write_triggers()
        yield from write_list("It stays mostly {}.", select(findings.Region), _describe_region, 1)
        yield from write_list(
            "It mostly keeps {}.",
            sorted(select(findings.Regulation), key=lambda x: (x.high - x.low) / variables[x.variable].scale)[
                :2
            ],
            lambda each: f"{self._describe(each.variable)} between {each.low:g} and {each.high:g}",
            2,
        )
        for shot in select(findings.ShotDirection):
            direction = DIRECTION_NAMES[shot.axis][shot.sign > 0]
            yield Sentence(f"It mostly shoots {direction}.", [shot], 1)
        yield from write_list("In most steps it plays {}.", select(findings.Habit), _describe_control, 1)
        yield from write_list(
            "It almost never plays {}.", select(findings.Disuse), _describe_control, 4, "or"
        )
        yield from write_list(
            "It reacts to {}, in no clear direction." if self._sample.move_axes else "It reacts to {}.",
            select(findings.Dependence),
            lambda each: self._describe(each.class_name),
            2,
        )
        yield from write_list(
            "It barely reacts to {}.",
            select(findings.Indifference),
            lambda x: self._describe(x.class_name),
            2,
            "or",
        )
        yield from write_list(
            "It ignores {}.", select(findings.Omission), lambda x: self._describe(x.name), 1
        )
        yield from self._write_outcomes()

    def _write_attractions(self) -> Iterator[Sentence]:
        """Strong attractions come first. One along both axes is as strong as its class's strongest."""
        attractions = self._select(Attraction)
        strong = [each for each in attractions if self._measurements[each].margin >= MIN_STRONG_MARGIN]
        strong_names = {each.class_name for each in strong if len(each.axes) == 2}
        strong = [each for each in attractions if each in strong or each.class_name in strong_names]
        weak = [each for each in attractions if each not in strong]
        for group, subject, priority in ((strong, "It", 0), (weak, "It sometimes", 2)):
            for sign, verb in ((1, "goes for"), (-1, "avoids")):
                if own := [each for each in group if len(each.axes) == 2 and each.sign == sign]:
                    yield Sentence(f"{subject} {verb} {self._describe_targets(own)}.", own, priority)
            for axis in dict.fromkeys(each.axes[0] for each in group if len(each.axes) == 1):
                own = [each for each in group if each.axes == (axis,)][:MAX_ALIGNMENT_COUNT]
                clauses = [
                    f"to {verb} {format_list(nouns)}"
                    for sign, verb in ((1, "line up with"), (-1, "dodge"))
                    if (nouns := [self._describe_alignment(each) for each in own if each.sign == sign])
                ]
                leads = [lead for each in own for lead in self._find_anticipation(each)]
                text = f"{subject} moves {AXIS_PHRASES[axis]} {', and '.join(clauses)}."
                yield Sentence(text, [*own, *leads], priority)

    def _describe_targets(self, attractions: list[Attraction]) -> str:
        nouns = []
        for name in dict.fromkeys(each.class_name for each in attractions):
            first, *rest = (each for each in attractions if each.class_name == name)
            adjective = "nearby" if first.distance_fraction == NEAR_FRACTION else "distant"
            nouns.append(self._describe(name, "" if rest else adjective))
        return format_list(nouns)

    def _find_anticipation(self, attraction: Attraction) -> list[Finding]:
        lead = findings.Anticipation(attraction.class_name, attraction.axes, attraction.scope)
        return [lead] if attraction.sign > 0 and lead in self._findings else []

    def _describe_alignment(self, attraction: Attraction) -> str:
        low_side, high_side = RELATIVE_SIDES[1 - attraction.axes[0]]
        suffixes = {"low_side": low_side, "high_side": high_side, "arriving": " at close range"}
        noun = self._describe(
            attraction.class_name, "approaching" * (attraction.scope in ("approaching", "arriving"))
        )
        return (
            noun
            + suffixes.get(attraction.scope, "")
            + " (aiming ahead)" * bool(self._find_anticipation(attraction))
        )

    def _write_triggers(self) -> Iterator[Sentence]:
        triggers = self._select(findings.Trigger)
        for control, sign in dict.fromkeys((each.control, each.sign) for each in triggers):
            yield from self._write_list(
                f"Seeing {{}} makes it press {_escape_braces(control)} {'more' if sign > 0 else 'less'}.",
                [each for each in triggers if (each.control, each.sign) == (control, sign)],
                lambda each: self._describe(each.class_name),
                2,
                "or",
            )

    def _write_responses(self) -> Iterator[Sentence]:
        responses, variables = self._select(findings.VariableResponse), self._sample.states.variables
        for control in dict.fromkeys(each.control for each in responses):
            verb = "raises" if control.bounds else "favors"
            group = [each for each in responses if each.control == control]
            clauses = [describe_extreme(variables[each.variable], each.sign > 0) for each in group]
            for level in (" is high", " is low"):
                if subjects := [x.removesuffix(level) for x in clauses if x.endswith(level)]:
                    clauses = [
                        *(x for x in clauses if not x.endswith(level)),
                        format_list(subjects, "or") + level,
                    ]
            yield Sentence(
                f"It {verb} {escape_markdown(control.name)} when {', or when '.join(clauses)}.", group, 1
            )

    def _write_outcomes(self) -> Iterator[Sentence]:
        is_dense = events.has_dense_rewards(self._sample)
        templates = {
            Outcome.REWARD: "Its reward is highest when {}." if is_dense else "It scores when {}.",
            Outcome.PENALTY: "Its reward is lowest when {}." if is_dense else "It loses points when {}.",
            Outcome.LOST_LIFE: "It loses lives after {}.",
            Outcome.TERMINATION: "Episodes end when {}.",
        }
        for outcome, template in templates.items():
            group = [each for each in self._select(Precursor) if each.outcome is outcome]
            group.sort(key=lambda each: len(each.earlier_events))
            clauses = [_describe_event(each.event, self._sample) for each in group]
            for prefix in ("it touches ", "it shoots "):
                if all(clause.startswith(prefix) for clause in clauses):
                    clauses[1:] = [clause.removeprefix(prefix) for clause in clauses[1:]]
            if group and self._measurements[group[0]].support < 0.5 and len(group) == 1:
                template = re.sub(r"^(It|Its reward is|Episodes) ", r"\1 sometimes ", template)
            if group:
                yield Sentence(template.format(format_list(clauses, "or")), group, 1)
        for loss in self._select(events.UnexplainedLoss):
            yield Sentence("It often loses a life without touching any object that it detects.", [loss], 2)


def _escape_braces(control: Action) -> str:
    return escape_markdown(control.name).replace("{", "{{").replace("}", "}}")


def _describe_control(finding: findings.Habit | findings.Disuse) -> str:
    return escape_markdown(finding.control.name)


def _describe_region(region: findings.Region) -> str:
    if region.low > 0 and region.high < 1:
        return ("midway between left and right", "at mid-height")[region.axis]
    side = SIDE_NAMES[region.axis][region.high == 1]
    return (
        f"near the {side} edge" if region.high - region.low < 0.25 else f"in the {side} third of the screen"
    )


def _describe_event(event: events.Event, sample: Sample) -> str:
    if isinstance(event, events.Contact):
        if event.actor not in (PLAYER, *sample.projectiles):
            actor, target = sample.classes[event.actor], sample.classes[event.class_name]
            return f"{describe_class(actor)} hit{'s' * (actor.capacity == 1)} {describe_class(target)}"
        verb = "touches" if event.actor == PLAYER else "shoots"
        return f"it {verb} {describe_class(sample.classes[event.class_name])}"
    if isinstance(event, events.Arrival):
        noun = "it" if event.class_name == PLAYER else describe_class(sample.classes[event.class_name])
        return f"{noun} reaches the {SIDE_NAMES[event.axis][event.is_high]}{' side' * (event.axis == 0)}"
    if isinstance(event, events.Miss):
        return f"{describe_class(sample.classes[event.class_name])} gets past it"
    assert isinstance(event, events.Extreme)
    return describe_extreme(sample.states.variables[event.variable], event.is_high)


def describe_evidence(finding: Finding, measurement: findings.Measurement, sample: Sample) -> str:
    """State what was measured for `finding`, in one sentence."""
    support, contrary = format_percent(measurement.support), format_percent(measurement.contrary)
    count, remainder = f"{measurement.case_count:,}", format_percent(1 - measurement.support)
    paired = f"the action changes that way in {support} of {count} states, and the other way in {contrary}"
    name = escape_markdown(getattr(finding, "class_name", "").replace("_", " "))
    match finding:
        case Attraction():
            distance = finding.distance_fraction * sample.scenes.screen_size.max()
            return f"With one {name} placed {distance:.0f} px to one side and then the other, {paired}."
        case findings.Neutrality():
            return f"With one {name} placed on either side, at most {remainder} of {count} moves react."
        case findings.Anticipation():
            return f"With the {name}'s velocity set one way and then the other, {paired}."
        case findings.Trigger():
            return f"With the class {name} hidden and then shown, {paired}."
        case findings.VariableResponse():
            return f"With `{finding.variable}` alone set low and then high, {paired}."
        case findings.Dependence():
            return f"Taking the class {name} from another step changes {support} of {count} actions."
        case findings.Indifference():
            return f"Hiding or replacing the class {name} changes at most {remainder} of {count} actions."
        case findings.Omission():
            return f"No line of the formula reads {escape_markdown(finding.name)}."
        case Precursor():
            is_weighted = finding.outcome in (Outcome.REWARD, Outcome.PENALTY)
            is_weighted &= not events.has_dense_rewards(sample)
            return (
                f"In the {finding.window_steps} steps before {support} of the "
                f"{'remaining ' * bool(finding.earlier_events)}{'points' if is_weighted else 'cases'} "
                f"(n = {count}), {_describe_event(finding.event, sample)}. Before other steps, the rate is "
                f"{contrary}."
            )
        case events.UnexplainedLoss():
            return f"Observed for {support} of {count} lost lives."
    return f"Observed in {support} of {count} steps."


def render_evidence(strategy: Strategy) -> str:
    """Return a section with every sentence, including those that the opening has no room for."""
    sample, lines = strategy.test_sample, []
    for sentence in _Writer(strategy).write_sentences():
        lines.append(f"- {sentence.text}")
        for finding in sentence.findings:
            lines.append(f"  - {describe_evidence(finding, strategy.measurements[finding], sample)}")
    step_count, env_count = sample.episodes.done.shape
    total, verified = len(strategy.measurements), len(strategy.findings)
    summary = (
        f"These were found in {len(strategy.fit_sample.states):,} steps of the formula's own play, then "
        f"tested on the first {step_count:,} steps of {env_count} other environments, which give the "
        "figures. "
        f"{verified} of {total} findings held{', and the others were withdrawn' * (verified < total)}."
    )
    return "\n\n".join(filter(None, ["## The evidence", summary, "\n".join(lines)]))
