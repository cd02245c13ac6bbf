import sys

import pytest
from fake_plugins import HOOK, installed, manifest, write_plugin
from typer.testing import CliRunner

from insight_toolkit import registry
from insight_toolkit.cli import app
from insight_toolkit.common.errors import UserError
from insight_toolkit.pipeline.validation import load_run_config

ECHO = """
from insight_toolkit import api

class Echo(api.Llm):
    class Options(api.Options):
        times: int = 1

    def __init__(self, options):
        self.times = options.times

    def complete(self, messages):
        return "hi" * self.times

class Unfinished(api.Llm):
    pass

class Unrelated:
    pass
"""
GOOD = manifest("llm", "echo", "good.parts:Echo")


def test_a_third_partys_component_is_imported_only_when_chosen(tmp_path):
    write_plugin(tmp_path, "good", GOOD, parts=ECHO)
    with installed(tmp_path):
        assert registry.find_component("llm", "echo").distribution == "good"
        load_run_config("pong")
        assert "good.parts" not in sys.modules
        assert registry.create_component("llm", "echo", {"times": 2}).complete([]) == "hihi"


@pytest.mark.parametrize(
    ("defect", "reason"),
    [
        ({"hook": "import not_installed"}, "No module named 'not_installed'"),
        ({"hook": "raise SystemExit(3)"}, "SystemExit"),
        ({"hook": "def ("}, "SyntaxError"),
        ({"hook": ""}, "no insight_manifest hook"),
        ({"hook": HOOK.replace("insight_manifest", "insight_manifests")}, "unknown hook 'insight_manifests'"),
        ({"hook": HOOK.replace("manifest.yaml", "absent.yaml")}, "Cannot read"),
        ({"manifest": "api: 1\ncomponents: ["}, "not valid YAML"),
        ({"manifest": manifest("segmentor", "x", "a:B")}, "Did you mean 'segmenter'?"),
        ({"manifest": manifest("llm", "x", "a.B")}, "'components.0.target'"),
        ({"manifest": GOOD + GOOD.splitlines()[-1]}, "lists the llm 'echo' twice"),
        ({"manifest": "api: 2\nparts: []"}, "requires plugin API 2, and this toolkit provides API 1"),
    ],
)
def test_a_broken_plugin_is_reported_by_name_and_others_still_load(tmp_path, defect, reason):
    write_plugin(tmp_path, "bad-one", **defect)
    write_plugin(tmp_path, "good", GOOD, parts=ECHO)
    with installed(tmp_path):
        listing = CliRunner().invoke(app, ["plugins", "list"])
        assert listing.exit_code == 0
        assert "The plugin bad-one failed to load" in listing.stderr
        assert reason in listing.stderr
        assert load_run_config("pong", overrides=["llm=echo"]).llm.options == {"times": 1}
        with pytest.raises(UserError, match=r"failed to load.*bad-one"):
            registry.find_component("llm", "absent")


def test_a_duplicate_name_is_an_error_only_when_chosen_and_names_both(tmp_path):
    write_plugin(tmp_path, "good", GOOD, parts=ECHO)
    write_plugin(tmp_path, "other", manifest("llm", "echo", "other.parts:Echo"), parts=ECHO)
    with installed(tmp_path):
        assert CliRunner().invoke(app, ["plugins", "list"]).stdout.count("unusable") == 2
        load_run_config("pong")
        with pytest.raises(UserError, match="defined by good and other"):
            load_run_config("pong", overrides=["llm=echo"])


@pytest.mark.parametrize(
    ("target", "fields", "message"),
    [
        ("odd.parts:Absent", {}, "of odd failed to load: AttributeError"),
        ("odd.parts:Unrelated", {}, "does not derive from insight_toolkit.api.Llm"),
        ("odd.parts:Unfinished", {}, "does not define complete"),
        ("odd.parts:Echo", {"requires": ["absent"], "extra": "big"}, "install odd with its [big] extra"),
    ],
)
def test_an_unusable_target_is_rejected_when_the_config_is_loaded(tmp_path, target, fields, message):
    write_plugin(tmp_path, "odd", manifest("llm", "echo", target, **fields), parts=ECHO)
    with installed(tmp_path), pytest.raises(UserError) as caught:
        load_run_config("pong", overrides=["llm=echo"])
    assert message in str(caught.value)


def test_a_summary_stays_text_in_the_terminal(tmp_path):
    write_plugin(tmp_path, "loud", GOOD.replace("'For a test'", r'"[/red] :smile: \e[2J"'))
    with installed(tmp_path):
        assert r"[/red] :smile: \x1b[2J" in CliRunner().invoke(app, ["plugins", "list"]).stdout


def test_the_built_ins_load_by_the_same_path():
    assert not registry.discover_components().failures
    assert {entry.kind for entry in registry.discover_components().components} == set(registry.KINDS)
