import math
from collections import Counter

import pytest
import torch
from insight_plugins.symbolic.eql import Eql, pruning
from insight_plugins.symbolic.eql.export import export_policy
from insight_plugins.symbolic.eql.learner import compute_sparsity_penalty, sample_by_logit_gap
from insight_plugins.symbolic.eql.network import ACTIVATIONS, EqlNetwork
from insight_plugins.symbolic.fisher import FisherReparameterization

from insight_toolkit.api import Action, Task, Variable

VARIABLES = tuple(Variable(f"{name}_ball", name, "ball", "", 0.5) for name in ("x", "y", "vx", "vy", "dx"))
ACTIONS = tuple(
    Action("".join(parts) or "NOOP", index, parts)
    for index, parts in enumerate([(), ("UP",), ("FIRE",), ("UP", "FIRE"), ("LEFT", "FIRE")])
)
TASK = Task(VARIABLES, ACTIONS, torch.device("cpu"))


def compute_imitation_loss(logits, targets):
    return pruning.make_imitation_loss(targets)(logits)


@pytest.fixture
def states():
    torch.manual_seed(0)
    return torch.randn(2000, 5) / 2


def test_the_sparsity_penalty_matches_worked_values():
    penalties = compute_sparsity_penalty(torch.tensor([-0.25, 0.05, 0.025, 0.0])).tolist()
    assert penalties == pytest.approx([0.5, 0.05**0.5, 0.027734375**0.5, 0.01875**0.5])


def test_guidance_is_the_cross_entropy_from_the_neural_actor():
    loss = compute_imitation_loss(torch.tensor([[0.2, 0.8]]).log(), torch.tensor([[0.75, 0.25]]).log())
    assert loss == pytest.approx(-0.75 * math.log(0.2) - 0.25 * math.log(0.8))


@pytest.mark.parametrize("function", ACTIVATIONS)
@pytest.mark.parametrize("density", [1.0, 0.5])
def test_the_text_computes_what_the_network_does_in_a_term_for_each_weight(states, function, density):
    network = EqlNetwork(TASK, {function: 3})
    network.mask &= torch.rand(network.mask.shape) < density
    network.weights.data = torch.randn(network.mask.shape)
    network.remove_dead_units()
    policy = TASK.parse(export_policy(network, TASK, states))
    expected = network(states).detach()
    actual = torch.from_numpy(policy.logits(states.numpy()))
    scale = 10 ** (expected.std() / actual.std()).log10().round()
    assert (scale * actual - expected).abs().mean() < 0.05 * expected.std()
    assert (policy.choose(states.numpy()) == expected.argmax(1).numpy()).mean() >= 0.99
    assert network.term_count <= policy.terms <= network.term_count + 4


@pytest.mark.parametrize("function", ["gate", "identity"])
def test_rewriting_a_unit_changes_no_logit(states, function):
    network = EqlNetwork(TASK, {function: 2})
    before, weights = network(states), network.weights.clone()
    network.rewrite_unit(1)
    assert torch.allclose(network(states), before, atol=1e-5)
    assert not torch.equal(network.weights, weights)


def test_a_reparameterized_step_changes_the_policy_by_about_half_its_squared_length(states):
    network = EqlNetwork(TASK, {"gate": 2})
    network.weights.data = torch.randn(network.mask.shape) * network.mask / 2
    model = FisherReparameterization(network, states)
    model.step.data = torch.nn.functional.normalize(torch.randn(network.term_count), dim=0) / 10
    before = network(states)
    divergence = compute_imitation_loss(model(states), before) - compute_imitation_loss(before, before)
    assert 0.003 < divergence < 0.008


def test_pruning_recovers_a_small_formula_hidden_in_a_large_one(states):
    targets = torch.zeros(2000, 5)
    targets[:, [1, 3]] = 6 * (states[:, :1] - states[:, 3:4]).relu() - 2
    network = EqlNetwork(TASK, {"gate": 6})
    for _ in range(3):
        pruning.fit_weights(network, states, targets, iterations=40)
    pruning.prune_and_regrow(network, states, targets, 6, torch.ones(5, dtype=torch.bool), iterations=3)
    assert network.term_count <= 6
    assert compute_imitation_loss(network(states), targets) - compute_imitation_loss(targets, targets) < 0.005
    assert set(TASK.parse(export_policy(network, TASK, states)).inputs) >= {"x_ball", "vy_ball"}


def test_magnitude_pruning_removes_constant_terms_and_moves_their_means_to_the_biases(states):
    network = EqlNetwork(TASK, {"gate": 2})
    states[:, 1] = 3
    before = network(states)
    pruning.prune_by_magnitude(network, states, network.term_count - network.mask.shape[1])
    assert network.get_used_variables() == [0, 2, 3, 4]
    assert torch.allclose(network(states), before, atol=1e-5)


def test_the_papers_formula_has_an_output_for_each_action_and_reads_only_its_units():
    network = EqlNetwork(TASK, {"square": 1, "product": 1}, direct=False, compound=False, logit_scale=10)
    network.weights.data.copy_(0.5 * network.mask)
    # Each argument is 0.5 * (5 * 0.2 / 0.5 + 1) = 1.5, so both units are 2.25.
    assert network(torch.full((1, 5), 0.2))[0].tolist() == pytest.approx([10 * (2.25 + 0.5)] * 5)
    assert network.compound_term_count == 0


def test_the_plan_descends_through_every_size_and_respects_the_limit():
    learner = Eql(Eql.Options(max_terms=100, rounds={50: 2}), TASK)
    assert learner.plan((12, 50, 200)) == [100, 50, 50, 12]


def test_a_size_that_compound_actions_would_fill_is_skipped_unless_there_is_no_other():
    learner = Eql(Eql.Options(), TASK)
    assert (learner.plan((4, 12)), learner.plan((3, 4))) == ([12], [4])


def test_a_large_game_gives_its_rounds_to_a_larger_formula_by_default():
    large = Task(VARIABLES * 9, ACTIONS, TASK.device)
    assert Counter(Eql(Eql.Options(), TASK).plan((50, 100))) == {100: 1, 50: 9}
    assert Counter(Eql(Eql.Options(), large).plan((50, 100))) == {100: 12, 50: 1}
    assert Eql(Eql.Options(rounds={}), large).plan((50, 100)) == [100, 50]


def test_sampling_favors_states_with_a_large_logit_gap(states):
    def teacher(variables):
        return variables[:, :1] * torch.tensor([0, 3, -3])

    gaps = [teacher(sample_by_logit_gap(states, teacher, exponent)).abs().mean() for exponent in (0, 2)]
    assert gaps[1] > 1.7 * gaps[0]


@pytest.mark.parametrize(("player_spread", "expected"), [(1, [False, True, True]), (0, [True, False, False])])
def test_an_offset_replaces_its_position_unless_the_origin_is_constant(states, player_spread, expected):
    variables = (
        Variable("target", "", "ball", "", 0.5),
        Variable("origin", "", "player", "", 0.5),
        Variable("offset", "", "ball", "", 0.5, difference_of=("target", "origin")),
    )
    target, origin = states[:, 0], player_spread * states[:, 1]
    task, values = Task(variables, ACTIONS, TASK.device), torch.stack([target, origin, target - origin], 1)
    assert pruning.find_usable_variables(task, values).tolist() == expected


@pytest.mark.parametrize("density", [1.0, 0.3, 0.05, 0.0])
def test_the_subnetwork_has_the_logits_and_gradients_of_the_whole_network(states, density):
    network = EqlNetwork(TASK, dict.fromkeys(ACTIVATIONS, 2))
    network.mask &= torch.rand(network.mask.shape) < density
    weights = (torch.randn(network.mask.shape) * network.mask).flatten().requires_grad_()
    actual, expected = network.bind_states(states)(weights), network.compute_logits(states, weights)
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-4)
    gradients = [torch.autograd.grad(logits.sin().mean(), weights)[0] for logits in (actual, expected)]
    torch.testing.assert_close(*(each[network.get_weight_mask()] for each in gradients), atol=1e-3, rtol=1e-3)


def test_the_fisher_matrix_matches_the_hessian_of_the_kl_divergence(states):
    network = EqlNetwork(TASK, {"gate": 2, "product": 2})
    network.mask[[1, 6]] = False
    network.remove_dead_units()
    loss = pruning.make_imitation_loss(network(states).detach())
    hessian = torch.autograd.functional.hessian(
        lambda weights: loss(network.compute_logits(states, weights)), network.get_weights()
    )
    is_output = torch.arange(network.mask.shape[1]) >= network.argument_count
    outputs = (network.mask & is_output).flatten()
    selected = outputs[network.get_weight_mask()]
    actual = network.estimate_fisher(states.repeat(10, 1))[selected][:, selected].float()
    torch.testing.assert_close(actual, hessian[outputs][:, outputs], atol=0.02, rtol=0.05)
