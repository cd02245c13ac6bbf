"""`.ci/check-install` also installs the example with pip, and runs its own tests."""

import ast
import re
import shutil
from pathlib import Path

import pytest
from fake_plugins import installed, write_metadata

import insight_toolkit

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "examples/insight-quadratic/insight_quadratic"
SOURCE = (PACKAGE / "symbolic.py").read_text()


def test_the_tutorial_builds_the_example():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/plugin-tutorial.md").read_text(), re.DOTALL)
    assert "\n\n".join(blocks) == SOURCE.split("\n", 2)[2]


def test_the_example_imports_only_the_public_api():
    imports = [
        ast.unparse(node) for node in ast.parse(SOURCE).body if isinstance(node, ast.Import | ast.ImportFrom)
    ]
    assert [line for line in imports if "insight" in line] == ["from insight_toolkit import api"]


@pytest.mark.slow
def test_the_example_learns_the_toy_env(tmp_path, tiny_config):
    site = tmp_path / "site"
    write_metadata(site, "insight-quadratic", PACKAGE.name)
    shutil.copytree(PACKAGE, site / PACKAGE.name)
    with installed(site):
        directory = insight_toolkit.run(
            tiny_config | {"symbolic": "quadratic"}, tmp_path / "run", until="evaluate"
        )
    assert directory.read_json("evaluation.json")["mean"] >= 3
