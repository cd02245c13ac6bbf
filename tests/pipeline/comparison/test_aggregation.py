import numpy as np
import pytest

from insight_toolkit.envs.factory import resolve_env_id
from insight_toolkit.pipeline.comparison.aggregation import (
    Estimate,
    aggregate_games,
    normalize_scores,
    read_reference_scores,
)

PONG, FREEWAY = "ALE/Pong-v5", "ALE/Freeway-v5"


def make_runs(env_id, normalized_scores):
    random, human = read_reference_scores()[env_id]
    return [[random + score * (human - random)] for score in normalized_scores]


def test_the_57_reference_games_have_registered_ids_and_a_human_score_above_random():
    scores = read_reference_scores()
    assert len(scores) == 57
    assert all(
        resolve_env_id(env_id) == env_id and random < human for env_id, (random, human) in scores.items()
    )


def test_normalization_maps_random_to_0_and_human_to_1():
    assert normalize_scores(PONG, [-20.7, 14.6, 21]) == pytest.approx([0, 1, 41.7 / 35.3])
    assert normalize_scores("CartPole-v1", [500]) is None


def test_one_value_has_no_interval():
    assert Estimate.from_sample([3]) == Estimate(3.0, None)


def test_the_iqm_ignores_the_lowest_and_highest_quarter_of_all_runs():
    returns = {PONG: make_runs(PONG, [-9, 0, 0.2, 0.4]), FREEWAY: make_runs(FREEWAY, [0.6, 1.2, 2, 900])}
    aggregate = aggregate_games(returns)
    assert aggregate.iqm.mean == pytest.approx(0.6)
    assert (aggregate.resampled, aggregate.run_count) == ("runs", 8)
    assert aggregate.notes == ["An interval from 4 seeds is too narrow: use 10 or more."]


def test_the_bootstrap_is_stratified_so_differences_between_games_do_not_widen_the_interval():
    aggregate = aggregate_games({PONG: make_runs(PONG, [0, 0.01] * 5), FREEWAY: make_runs(FREEWAY, [1] * 10)})
    low, high = aggregate.iqm.interval
    assert 0.5 <= low < high <= 0.505 + 1e-9
    assert aggregate.notes == []


def test_the_interval_agrees_with_a_direct_stratified_bootstrap():
    rng = np.random.default_rng(1)
    scores = rng.normal([[0], [1]], 0.5, (2, 12))
    resamples = np.concatenate([rng.choice(game, (20_000, 12)) for game in scores], axis=1)
    expected = np.quantile(np.sort(resamples)[:, 6:18].mean(1), [0.025, 0.975])
    aggregate = aggregate_games({PONG: make_runs(PONG, scores[0]), FREEWAY: make_runs(FREEWAY, scores[1])})
    assert aggregate.iqm.interval == pytest.approx(expected, abs=0.015)


def test_with_one_run_of_a_game_the_interval_resamples_episodes_and_says_so():
    aggregate = aggregate_games({PONG: [[-20.7, 14.6] * 8], FREEWAY: [[29.6] * 5]})
    low, high = aggregate.iqm.interval
    assert low < aggregate.iqm.mean == pytest.approx(0.75) and aggregate.iqm.mean < high
    assert aggregate.resampled == "episodes"
    assert "omits seed variance" in aggregate.notes[0]


def test_scores_on_different_scales_are_never_pooled():
    aggregate = aggregate_games({PONG: [[14.6]], "CartPole-v1": [[500]]})
    assert (aggregate.iqm, aggregate.games) == (Estimate(1.0, None), [PONG])
    assert "leaves out CartPole-v1" in aggregate.notes[0]
    assert aggregate_games({"Acrobot-v1": [[-90]], "CartPole-v1": [[500]]}) is None
    single_game = aggregate_games({"CartPole-v1": [[0], [100], [200], [500]]})
    assert (single_game.iqm.mean, single_game.is_normalized) == (150, False)
