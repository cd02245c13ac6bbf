import copy
import random

import pytest
import torch
from insight_plugins.algorithms.ppo import Ppo
from insight_plugins.symbolic.relational import Relational
from insight_plugins.symbolic.relational.diagonals import DiagonalMotionTest
from insight_plugins.symbolic.relational.export import write_policy
from insight_plugins.symbolic.relational.network import RelationalNetwork
from insight_plugins.symbolic.relational.pruning import drop_irrelevant_classes, prune_network

from insight_toolkit import api
from insight_toolkit.observations.features.directional import make_direction_variables
from insight_toolkit.policy.records import Collection, RecordSchema

PARTS = [(), ("UP",), ("DOWN",), ("LEFT",), ("RIGHT",), ("FIRE",), ("UP", "LEFT"), ("UP", "FIRE")]
VARIABLES = (
    *make_direction_variables(
        "path_pill", "", api.Unit("px"), 100, (), ("go towards pills", "keep away from pills")
    ),
    *make_direction_variables(
        "reverse",
        "",
        api.BINARY,
        1,
        (),
        ("do not turn back", "turn back"),
        conditions=("", "when turning back"),
    ),
    api.Variable(
        "gauge_air", "gauge", "air", "", 0.5, conditions=("when air is low", "when air is high"), full_scale=1
    ),
)
TASK = api.Task(
    VARIABLES,
    tuple(api.Action("".join(parts) or "NOOP", index, parts) for index, parts in enumerate(PARTS)),
    torch.device("cpu"),
    records=RecordSchema(
        {
            name: tuple(f"{name}_{direction}" for direction in api.DIRECTIONS)
            for name in ("path_pill", "reverse")
        },
        {"sharks": Collection("shark", len(VARIABLES), 3)},
    ),
)


def sample_states(count=500):
    present = (torch.rand(count, 3, 1) < 0.7).float()
    instances = torch.cat([present, present * 30 * torch.randn(count, 3, 4)], 2)
    columns = [100 * torch.rand(count, 4), torch.randint(2, (count, 4)), torch.rand(count, 1)]
    return torch.cat([*columns, instances.flatten(1)], 1)


def add_term(network, target, weight, source, variant=0, parent_row=None):
    index = [factor.source for factor in network.factors].index(source) + variant
    parent = None if parent_row is None else (parent_row, 0)
    row = network.add_term(network.targets.index(target), index, parent)
    network.values[row, 0] = weight
    return row


def list_comments(text):
    return [line.split("# ")[1] for line in text.splitlines() if "#" in line]


def train_on_bandit(compute_values, rollout_count=30, **options):
    """The advantage of each action is its entry of `compute_values(states)`, under heavier noise."""
    torch.manual_seed(0)
    learner = Relational(Relational.Options(penalty=3, **options), TASK)
    for index in range(rollout_count):
        states = sample_states(1024)
        actions = api.sample(learner(states))
        rewards = compute_values(states).gather(1, actions[:, None])[:, 0] + torch.randn(len(states))
        learner.improve(states, actions, (rewards - rewards.mean()) / rewards.std(), index / rollout_count)
    return learner


def spread_over_actions(direction_values):
    presses = [[float(name.upper() in parts) for parts in PARTS] for name in api.DIRECTIONS]
    return direction_values @ torch.tensor(presses)


@pytest.mark.parametrize("diagonals", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_the_text_has_the_size_and_the_actions_of_the_network(seed, diagonals):
    torch.manual_seed(seed)
    network, states = RelationalNetwork(TASK), sample_states()
    network.diagonals.fill_(diagonals)
    scalar_count = sum(len(factor.ranges) < 2 for factor in network.factors)
    for _ in range(5):
        target = int(torch.randint(len(network.targets), ()))
        row = network.add_term(target, int(torch.randint(len(network.factors), ())))
        network.add_term(target, int(torch.randint(1, scalar_count, ())), (row, 0))
    network.values += torch.randn_like(network.values) / 2
    policy = TASK.parse(write_policy(network, TASK, states))
    assert network.size - 3 <= policy.terms <= network.size  # A weight that rounds to 1 is not written.
    assert (policy.choose(states.numpy()) == network(states).argmax(1).numpy()).mean() > 0.95


def test_pruning_merges_terms_of_one_idea_and_drops_negligible_ones():
    torch.manual_seed(0)
    network, states = RelationalNetwork(TASK), sample_states(2000)
    add_term(network, "", 2, "path_pill")
    add_term(network, "", 4, "path_pill", 1)
    add_term(network, "", -2, "reverse")
    add_term(network, "left", 0.01, "sharks")
    actions, unlimited = network(states).argmax(1), copy.deepcopy(network)
    prune_network(network, states, 3)
    assert set(list_comments(write_policy(network, TASK, states))) == {"go towards pills", "do not turn back"}
    assert (network(states).argmax(1) == actions).float().mean() > 0.9
    prune_network(unlimited, states, 100, 1e-4)
    assert unlimited.size == 5


def test_pruning_drops_a_factor_that_has_become_constant():
    torch.manual_seed(0)
    network, states = RelationalNetwork(TASK), sample_states(2000)
    row = add_term(network, "", -2, "reverse")
    product_row = add_term(network, "", -2, "path_pill", 1, row)
    network.active[row], network.values[product_row, 1] = False, 10
    prune_network(network, states, 100, 1e-4)
    (term,) = network.list_terms(states)
    assert [factor.source for factor in term.factors] == ["reverse"]
    assert term.weight == pytest.approx(-2, abs=0.05)


@pytest.mark.parametrize(("weight", "is_kept"), [(0.2, False), (8, True)])
def test_a_class_that_hardly_changes_the_policy_is_dropped_for_good(weight, is_kept):
    torch.manual_seed(0)
    network, states = RelationalNetwork(TASK), sample_states(2000)
    add_term(network, "", -2, "reverse")
    add_term(network, "", weight, "sharks", 1)
    drop_irrelevant_classes(network, states, 0.02)
    text = write_policy(network, TASK, states)
    assert ("sharks" in text, bool(network.allowed.all())) == (is_kept, is_kept)
    assert "reverse" in text


@pytest.mark.parametrize(("moves", "expected"), [([[4, 0], [4, -3]], False), ([[4, 1], [0, -3]], True)])
def test_diagonals_are_rejected_if_the_player_moves_along_one_axis_at_a_time(moves, expected):
    variables = tuple(api.Variable(f"{name}_player", name, "player", "", 1) for name in ("vx", "vy"))
    motion_test = DiagonalMotionTest(api.Task(variables, TASK.actions, torch.device("cpu")))
    motion_test.add_states(torch.tensor(moves).float().repeat(10, 1))
    assert not motion_test.rejects_diagonals
    motion_test.add_states(torch.tensor(moves).float().repeat(500, 1))
    assert motion_test.rejects_diagonals == expected


def test_a_correction_follows_its_term_and_is_described_as_one():
    torch.manual_seed(0)
    network = RelationalNetwork(TASK)
    row = add_term(network, "", 9, "path_pill", 1)
    add_term(network, "", -0.1, "sharks")
    add_term(network, "", -2, "path_pill")
    add_term(network, "", 3, "gauge_air", 1, row)
    assert list_comments(write_policy(network, TASK, sample_states())) == [
        "go towards pills",
        "less so at short range",
        "more so when air is low",
        "keep away from sharks",
    ]


def test_a_symmetric_reward_gives_one_shared_term_and_nothing_irrelevant():
    learner = train_on_bandit(lambda states: spread_over_actions(-0.5 * states[:, 4:8]))
    (term,) = learner.network.list_terms(sample_states())
    assert (term.target, term.factors[0].source) == ("", "reverse")
    assert term.weight < -2


def test_a_reward_on_one_axis_gives_a_term_on_that_axis():
    learner = train_on_bandit(
        lambda states: spread_over_actions(-0.5 * states[:, 4:8] * torch.tensor([0, 0, 1, 1]))
    )
    terms = learner.network.list_terms(sample_states())
    assert {term.target for term in terms} & {"horizontal", "vertical"}
    horizontal, vertical = (
        sum(term.weight for term in terms if term.target in ("", axis)) for axis in ("horizontal", "vertical")
    )
    assert horizontal < -2 and abs(vertical) < abs(horizontal) / 3


def test_noise_gives_no_terms():
    assert train_on_bandit(lambda states: torch.zeros(len(states), len(PARTS))).network.size == 0


@pytest.mark.parametrize("products", [False, True])
def test_an_interaction_is_found_as_a_product(products):
    learner = train_on_bandit(
        lambda states: spread_over_actions(states[:, 4:8] * (3 * states[:, 8:9] - 1)), products=products
    )
    terms = learner.network.list_terms(sample_states())
    assert (
        {"reverse", "gauge_air"} in [{each.source for each in term.factors} for term in terms]
    ) == products


def test_search_keeps_the_gauge_term_that_episodes_favor_and_can_replace_it():
    learner, offers = train_on_bandit(lambda states: spread_over_actions(-states[:, 4:8]), 5), []
    low_air = sample_states(100)
    low_air[:, 8] = 0.02

    def select_surfacing(texts, steps):
        offers.append(texts)
        choices = [TASK.parse(text).choose(low_air.numpy()) for text in texts]
        return [max(range(len(texts)), key=lambda index: sum("UP" in PARTS[each] for each in choices[index]))]

    size = learner.network.size
    learner.search(lambda texts, steps: [1, 0])
    assert learner.network.size == size
    learner.search(select_surfacing)
    assert all("UP" in PARTS[each] for each in learner(low_air).argmax(1))
    offers.clear()
    learner.search(select_surfacing)
    assert len(offers[0]) > 1
    assert all(text.count("gauge_air") == 1 for text in offers[0])


def test_its_own_critic_credits_an_action_whose_reward_comes_a_step_later():
    """UP fills the gauge, which pays a step later. With lambda 0, only a critic sees it."""
    torch.manual_seed(0)
    random.seed(0)
    learner = Relational(Relational.Options(), TASK)
    algorithm = Ppo(Ppo.Options(gamma=0.8, student_gae_lambda=0, epochs=2), TASK)
    trainer, presses_up = (
        algorithm.student_trainer(learner, 0),
        torch.tensor(["UP" in each for each in PARTS]),
    )
    for index in range(12):
        states, actions = sample_states(5 * 128).view(5, 128, -1), []
        for step in range(4):
            actions.append(trainer.act(states[step], 0))
            states[step + 1, :, 8] = presses_up[actions[-1]]
        never = torch.zeros(4, 128, dtype=torch.bool)
        rollout = api.Rollout(states, torch.stack(actions), states[:-1, :, 8], never, never, states[0, :0])
        trainer.update(rollout, index / 12)
    assert presses_up[learner(sample_states()).argmax(1)].float().mean() > 0.9
