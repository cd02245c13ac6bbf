import pytest

from insight_toolkit import testing


@pytest.mark.parametrize("rule", testing.rules("symbolic"), ids=str)
def test_conforms(rule):
    rule.check("quadratic")
