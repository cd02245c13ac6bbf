"""Regenerates the tables of docs/results.md and README.md from the stored results.

python benchmarks/results.py

A table stands between the comments <!-- table: NAME --> and <!-- end -->. Scores come from each shipped
agent's evaluation.json, and everything else from benchmarks/results/.
"""

import json
import re
from pathlib import Path

from insight_toolkit.common.text import format_score
from insight_toolkit.runs import RunDirectory
from insight_toolkit.runs.artifacts import Evaluation

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "benchmarks/results"
PAGES = [ROOT / "README.md", ROOT / "docs/results.md"]
# INSIGHT's table 1: 10M steps, no sticky actions, and the unpruned network.
PAPER_SCORES = {
    "Pong": 20.9,
    "Freeway": 32.7,
    "Breakout": 410,
    "SpaceInvaders": 1233,
    "MsPacman": 3043,
    "Enduro": 844,
    "Qbert": 16979,
    "Seaquest": 2666,
    "BeamRider": 3828,
}


def format_table(headings, rows):
    lines = [headings, ["---", *["--:"] * (len(headings) - 1)], *rows]
    return "".join("| " + " | ".join(map(str, line)) + " |\n" for line in lines)


def read_records(name):
    return [json.loads(line) for line in (RESULTS / f"{name}.jsonl").read_text().splitlines()]


def build_tables():
    directories = {game: RunDirectory.open(f"zoo:{game}") for game in PAPER_SCORES}
    scores = {game: Evaluation.read(directory) for game, directory in directories.items()}
    return {
        "headlines": format_table(
            ["`zoo:`", *(f"`{game.lower()}`" for game in scores)],
            [
                ["Score", *(format_score(each.mean) for each in scores.values())],
                ["Terms", *(each.terms for each in scores.values())],
            ],
        ),
        "scores": format_table(
            [
                "Game",
                "Terms",
                "Steps",
                "Score",
                "Best constant action",
                "Random",
                "Without sticky actions",
                "Distinct episodes",
                "INSIGHT",
            ],
            [
                [
                    game,
                    each.terms,
                    f"{directories[game].config.steps / 1e6:g}M",
                    f"**{each}**",
                    *(format_score(score.mean) for score in (each.constant, each.random, each.deterministic)),
                    len(each.deterministic.returns),
                    PAPER_SCORES[game],
                ]
                for game, each in scores.items()
            ],
        ),
        "runs": format_table(
            ["`insight run`", "Terms", "Steps", "Score", "Without sticky actions", "CPU minutes"],
            [
                [
                    f"`{run['arguments']}`",
                    each.terms,
                    run["steps"],
                    f"**{each}**",
                    format_score(each.deterministic.mean),
                    run["cpu_minutes"],
                ]
                for run in read_records("runs")
                for each in [Evaluation.model_validate_json((RESULTS / run["evaluation"]).read_text())]
            ],
        ),
        "perception": format_table(
            ["Game", "Recall", "Center error"],
            [
                [game, f"{each.perception['found']:.1%}", f"{each.perception['error_px']:.2f} px"]
                for game, each in scores.items()
            ],
        ),
        "speed": format_table(
            ["Game", "Training, steps a second", "Bare emulator", "Share", "`agent.decide`", "Memory"],
            [
                [
                    row["game"].removeprefix("ALE/").removesuffix("-v5"),
                    f"{row['training']:,}",
                    f"{row['emulator']:,}",
                    f"{row['share_of_emulator']:.0%}",
                    f"{row['decide_ms']:.2f} ms",
                    f"{row['gb_at_the_end']:.1f} GB",
                ]
                for row in read_records("speed")
            ],
        ),
    }


def render_page(text, tables):
    pattern = r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)"
    return re.sub(pattern, lambda match: match[1] + tables[match[2]] + match[3], text, flags=re.DOTALL)


if __name__ == "__main__":
    tables = build_tables()
    for page in PAGES:
        page.write_text(render_page(page.read_text(), tables))
