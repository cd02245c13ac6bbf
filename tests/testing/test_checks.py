"""The built-ins and the templates pass every rule, and each rule detects a mutated component."""

import os

import numpy as np
import pytest
import torch
from fake_plugins import installed, manifest, write_plugin
from typer.testing import CliRunner

from insight_toolkit import api, registry, testing
from insight_toolkit.cli import app
from insight_toolkit.cli.scaffolding.components import (
    algorithm,
    backbone,
    llm,
    segmenter,
    symbolic,
    teacher,
    tracker,
)

TEMPLATES = {
    module.__name__.rpartition(".")[2]: module.Template
    for module in (segmenter, tracker, backbone, symbolic, algorithm, llm, teacher)
}
RULES = {f"{kind}.{rule}": rule for kind in registry.KINDS for rule in testing.rules(kind)}


def draw_unseeded_integer():
    return int.from_bytes(os.urandom(3))


def map_result(method, change):
    """Return a mutation that passes the result of `method`, and its arguments, through `change`."""

    def mutate(base):
        def call(self, *arguments):
            return change(getattr(base, method)(self, *arguments), *arguments)

        return type("Broken", (base,), {method: call})

    return mutate


def override_methods(**methods):
    return lambda base: type("Broken", (base,), methods)


def override_trainer(factory, **methods):
    def change(trainer, *_):
        trainer.__class__ = override_methods(**methods)(type(trainer))
        return trainer

    return map_result(factory, change)


def overwrite_input(result, inputs, *_):
    inputs[0] = 0
    return result


def shift_boxes(detections, shift):
    return api.Detections(detections.boxes + shift, detections.colors, detections.still)


def map_track_ids(numbers):
    return map_result("update", lambda tracks, *_: tracks._replace(identities=numbers(tracks.identities)))


def add_unsaved_offset(method, change):
    """Return a mutation that keeps a random number outside the module's state."""

    def mutate(base):
        def call(self, *arguments):
            return change(
                getattr(base, method)(self, *arguments),
                vars(self).setdefault("offset", draw_unseeded_integer()),
            )

        return type("Broken", (base,), {method: call})

    return mutate


MUTATIONS = {
    "segmenter.returns_boxes_inside_each_frame": map_result(
        "segment", lambda results, _: [shift_boxes(f, 1) for f in results]
    ),
    "segmenter.finds_a_plain_object": map_result(
        "segment", lambda results, _: [detections[:0] for detections in results]
    ),
    "segmenter.accepts_an_empty_frame": map_result(
        "segment", lambda results, _: [detections or None for detections in results]
    ),
    "segmenter.does_not_modify_its_inputs": map_result("segment", overwrite_input),
    "segmenter.is_deterministic_given_a_seed": map_result(
        "segment", lambda results, _: [shift_boxes(results[0], draw_unseeded_integer())]
    ),
    "tracker.assigns_a_unique_id_to_each_object": map_track_ids(np.zeros_like),
    "tracker.keeps_ids_as_objects_move": map_track_ids(lambda old: np.arange(len(old))),
    "tracker.assigns_a_new_id_to_a_new_object": map_track_ids(lambda old: old[::-1]),
    "tracker.tracks_objects_between_keyframes": map_result(
        "update", lambda tracks, _, detections: detections and tracks
    ),
    "tracker.accepts_an_empty_frame": map_track_ids(lambda old: old - old.min()),
    "tracker.clears_its_tracks_on_reset": override_methods(
        reset=lambda self: hasattr(self, "tracks") or tracker.Template.reset(self)
    ),
    "tracker.does_not_modify_its_inputs": map_result("update", overwrite_input),
    "tracker.is_deterministic_given_a_seed": map_track_ids(lambda old: old + draw_unseeded_integer()),
    "backbone.fills_every_slot_with_values_in_range": map_result(
        "forward", lambda o, _: o._replace(boxes=o.boxes * 76)
    ),
    "backbone.accepts_an_empty_frame": map_result(
        "loss", lambda loss, _, labels: loss / labels.presence.sum()
    ),
    "backbone.accepts_labels_of_unknown_presence": map_result(
        "loss", lambda loss, _, o: loss * o.presence.mean()
    ),
    "backbone.learns_from_its_loss": map_result("loss", lambda loss, *_: loss * 0),
    "backbone.does_not_modify_its_inputs": map_result("forward", overwrite_input),
    "backbone.is_deterministic_given_a_seed": map_result(
        "loss", lambda loss, *_: loss + draw_unseeded_integer()
    ),
    "backbone.is_restored_by_its_state_dict": add_unsaved_offset("loss", torch.add),
    "symbolic.returns_a_finite_scalar_loss": override_methods(
        loss=lambda self, variables, logits, progress: logits
    ),
    "symbolic.plans_a_round_that_fits_the_smallest_size": override_methods(
        plan=lambda self, sizes: [max(sizes)]
    ),
    "symbolic.writes_policies_that_parse_and_fit_their_terms": map_result(
        "refine", lambda text, *_: text.replace("NOOP = 0", "NOOP = 1" + " + x_ball" * 30)
    ),
    "symbolic.imitates_a_linear_teacher": map_result("refine", lambda text, *_: text.replace("dx_", "vx_")),
    "symbolic.is_deterministic_given_a_seed": map_result(
        "refine", lambda text, *_: f"{text}# {draw_unseeded_integer()}"
    ),
    "symbolic.is_restored_by_its_state_dict_between_rounds": override_methods(
        refine=lambda self, *inputs: vars(self).setdefault("learned", symbolic.Template.refine(self, *inputs))
    ),
    "algorithm.returns_a_finite_logit_for_each_action": map_result(
        "forward", lambda logits, _: logits.squeeze()
    ),
    "algorithm.returns_valid_action_indices": override_trainer(
        "trainer", act=lambda _, rows, __: torch.full((len(rows),), 3)
    ),
    "algorithm.reports_a_finite_loss_with_and_without_truncation": override_trainer(
        "trainer", update=lambda _, rollout, __: {"loss": rollout.final_variables.mean()}
    ),
    "algorithm.learns_from_reward": override_trainer("trainer", update=lambda *_: {}),
    "algorithm.optimizes_the_module_of_an_extra_loss": override_methods(
        trainer=lambda self, extra: algorithm.Template.trainer(self, torch.nn.Identity())
    ),
    "algorithm.trains_a_student_on_reward": override_trainer("student_trainer", update=lambda *_: {}),
    "algorithm.is_deterministic_given_a_seed": map_result(
        "forward", lambda logits, _: logits + draw_unseeded_integer()
    ),
    "algorithm.is_restored_by_its_state_dict": add_unsaved_offset("forward", torch.add),
    "llm.answers_one_message_with_text": map_result("complete", lambda reply, _: {"content": reply}),
    "llm.answers_a_conversation_without_modifying_it": map_result("complete", overwrite_input),
    "teacher.returns_a_valid_action_for_each_observation": map_result(
        "select_actions", lambda actions, *_: [action + 1 for action in actions]
    ),
    "teacher.plays_any_subset_of_the_episodes": map_result(
        "select_actions", lambda actions, _, indices: [actions[index] for index in indices]
    ),
    "teacher.does_not_modify_the_observations": map_result("select_actions", overwrite_input),
    "teacher.repeats_its_actions_after_a_reset": map_result(
        "select_actions", lambda actions, *_: [draw_unseeded_integer() % 2 for _ in actions]
    ),
}


@pytest.mark.parametrize("name", RULES)
def test_a_rule_passes_the_template_and_detects_its_mutation(name):
    rule = RULES[name]
    rule.check(TEMPLATES[rule.kind])
    with pytest.raises(testing.ConformanceError):
        rule.check(MUTATIONS[name](TEMPLATES[rule.kind]))


def test_a_policy_that_does_not_parse_is_a_conformance_error():
    broken = map_result("refine", lambda *_: "logit_NOOP = sin(x_ball)")(symbolic.Template)
    with pytest.raises(testing.ConformanceError, match="The result of `refine`"):
        RULES["symbolic.imitates_a_linear_teacher"].check(broken)


def test_the_command_names_the_failed_rule_and_exits_1(tmp_path):
    parts = "from insight_toolkit.cli.scaffolding.components.segmenter import Template"
    write_plugin(tmp_path, "mine", manifest("segmenter", "mine", "mine.parts:Template"), parts=parts)
    with installed(tmp_path):
        assert CliRunner().invoke(app, "plugins check mine").exit_code == 0
        failed = CliRunner().invoke(app, "plugins check mine --set threshold=255")
    assert failed.exit_code == 1
    assert "FAILED  finds_a_plain_object: No box" in failed.stdout
    assert "passes 4 of 5 rules" in failed.stdout


SMALL_OPTIONS = {
    "paper_cnn": ("side=16", "hidden=64"),
    "eql": ("exchanges=1", "rounds={}"),
    "dsl": ("symbols=1", "starts=2", "lessons=1", "repeats=1"),
}
# Components that need weights or a server are checked in their own tests, where those are set up.
BUILT_INS = [
    pytest.param(each, id=each.name, marks=[pytest.mark.slow] * (each.kind in ("symbolic", "algorithm")))
    for each in registry.discover_components().components
    if each.distribution == "insight-toolkit"
    and each.kind != "llm"
    and not each.requires
    and "pixels" in each.observations
]


@pytest.mark.parametrize("component", BUILT_INS)
def test_a_built_in_passes_every_rule(component):
    options = [f"--set={option}" for option in SMALL_OPTIONS.get(component.name, ())]
    result = CliRunner().invoke(app, ["plugins", "check", f"{component.kind}/{component.name}", *options])
    assert result.exit_code == 0, result.output
