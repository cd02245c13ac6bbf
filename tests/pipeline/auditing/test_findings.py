import numpy as np

from insight_toolkit.pipeline.auditing.findings import find_significant_rows


def test_constant_differences_are_significant_unless_they_are_zero():
    differences = np.array([[0.0] * 4, [-3] * 4, [5, -4, 3, -2]])
    assert find_significant_rows(differences).tolist() == [False, True, False]
    assert find_significant_rows(differences[1:2]).tolist() == [True]
    assert not len(find_significant_rows(differences[:0]))


def test_few_audits_of_noise_have_any_significant_effect():
    audits = np.random.default_rng(0).normal(size=(100, 30, 10))
    assert sum(find_significant_rows(differences).any() for differences in audits) <= 10
