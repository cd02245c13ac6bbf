"""The tables in the docs match the stored results."""

import re
import runpy
from pathlib import Path

GENERATOR = Path(__file__).parents[1] / "benchmarks/results.py"


def test_the_pages_hold_the_generated_tables():
    generator = runpy.run_path(str(GENERATOR))
    tables = generator["build_tables"]()
    texts = [page.read_text() for page in generator["PAGES"]]
    assert set(re.findall(r"<!-- table: (\w+) -->", "".join(texts))) == set(tables)
    for text in texts:
        assert text == generator["render_page"](text, tables), "Run `python benchmarks/results.py`."
