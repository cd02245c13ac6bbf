import numpy as np
import pytest

from insight_toolkit.training.selection import run_paired_selection


def select(means, seed=0, episode_deviation=10.0, own_deviation=1.0, batch_budget=20):
    """Each episode has a difficulty that all candidates share, and each return has noise of its own."""
    rng, batches = np.random.default_rng(seed), []

    def play_batch(indices, batch_index):
        batches.append(list(indices))
        difficulty = np.random.default_rng([seed, batch_index]).normal(0, episode_deviation, 8)
        return np.array(means)[indices, None] + difficulty + rng.normal(0, own_deviation, (len(indices), 8))

    return run_paired_selection(len(means), play_batch, batch_budget), batches


@pytest.mark.parametrize("seed", range(10))
def test_pairing_finds_a_difference_far_smaller_than_the_spread_between_episodes(seed):
    result, _ = select([0, 3, 0, -3], seed)
    assert result.survivors == [1]


def test_inferior_candidates_stop_playing_and_the_budget_holds():
    result, batches = select([100, 100, 0, 100], batch_budget=10)
    assert [sorted(batch) for batch in batches] == [[0, 1, 2, 3], [0, 1, 3], [0, 1, 3]]
    assert result.rank_candidates()[-1] == 2


def test_a_difference_within_the_tolerance_is_a_tie_even_without_variance():
    result, _ = select([20.8, 21, 20], episode_deviation=0, own_deviation=0)
    assert result.survivors == [1, 0]


def test_a_candidate_that_often_fails_is_not_excused_by_its_own_variance():
    returns = np.array([[5, 5, 5, -3], [5, 5, 5, 5]])
    assert run_paired_selection(2, lambda indices, _: returns[indices], 10).survivors == [1]


def test_a_single_candidate_plays_one_batch():
    result, batches = select([1.0])
    assert (result.survivors, batches) == ([0], [[0]])
