import json
from pathlib import Path

import pytest

from insight_toolkit.common.errors import UserError
from insight_toolkit.common.files import FileStore
from insight_toolkit.runs.artifacts import Evaluation, PolicyIndex, activate_policy


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_activating_a_policy_keeps_an_edit_in_any_encoding(run_copy, encoding):
    edit = "logit_A0 = 1  # café\nlogit_A1 = 0\nlogit_A2 = 0\n".encode(encoding)
    (run_copy / "policy.txt").write_bytes(edit)
    files = FileStore(run_copy)
    assert (run_copy / activate_policy(files, 25)).read_bytes() == edit
    assert (run_copy / "policy.txt").read_text() == (run_copy / "ladder/25.txt").read_text()
    assert PolicyIndex.read(files).chosen == 25


def test_a_missing_size_is_refused_with_the_stored_sizes(run_copy):
    with pytest.raises(UserError, match="12, 25"):
        activate_policy(FileStore(run_copy), 13)


@pytest.mark.parametrize("env_id", ["Catch-v0", "ALE/Pong-v5"])
@pytest.mark.parametrize("version", [1, 2])
def test_released_scores_are_read_with_sticky_actions_as_the_default_on_atari(tmp_path, version, env_id):
    stored = {
        name: json.loads((Path(__file__).parent / f"format_{version}" / name).read_text())
        for name in ("evaluation.json", "ladder.json")
    }
    files, old, old_entry = FileStore(tmp_path), stored["evaluation.json"], stored["ladder.json"]["rungs"][0]
    for name, data in (stored | {"game.json": {"id": env_id}}).items():
        files.write_json(name, data)
    evaluation, entry = Evaluation.read(files), PolicyIndex.read(files).rungs[0]
    assert evaluation.sticky.returns == old["sticky"]["returns"]
    assert evaluation.interval[0] <= evaluation.mean <= evaluation.interval[1]
    if env_id.startswith("ALE/"):
        assert (evaluation.returns, evaluation.sticky_probability) == (old["sticky"]["returns"], 0.25)
        assert evaluation.deterministic.returns == old["returns"]
        assert "distinct starts" not in " ".join(evaluation.summarize())
        assert entry.score == old_entry["sticky_score"]
    else:
        assert (evaluation.returns, evaluation.sticky_probability) == (old["returns"], 0)
        assert entry.score == old_entry["score"]
