import pytest

from insight_toolkit import load
from insight_toolkit.pipeline.auditing.runner import audit_agent


@pytest.mark.slow
def test_an_audit_in_two_processes_equals_one_in_a_single_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    serial, parallel = (
        audit_agent(load("zoo:mspacman"), 2, 150, groups=["noise"], job_count=x) for x in (1, 2)
    )
    assert serial == parallel
    assert len({effect.mean for effect in parallel.effects}) > 1
