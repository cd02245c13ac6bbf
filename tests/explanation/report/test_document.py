import base64
import json
import re
import shutil

import numpy as np
import pytest

from insight_toolkit import load
from insight_toolkit.common.errors import UserError
from insight_toolkit.common.yaml_io import dump_yaml, read_yaml
from insight_toolkit.explanation.analysis.states import PolicyStates
from insight_toolkit.explanation.report import charts, replay
from insight_toolkit.explanation.report.charts import extract_curve
from insight_toolkit.explanation.report.video import write_video
from insight_toolkit.pipeline.auditing.runner import audit_agent
from insight_toolkit.pipeline.stages import report as stage
from insight_toolkit.runs import RunDirectory
from insight_toolkit.runs.artifacts import Evaluation

MARKUP = '</script><img src="x" id="injected"> $\\frac$ [a](b)'
BROWSER_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


def edit_json(path, change):
    data = json.loads(path.read_text())
    change(data)
    path.write_text(json.dumps(data))


def write_report(run):
    stage.run_stage(RunDirectory.open(run))
    return (run / "report.html").read_text(encoding="utf-8")


def parse_steps(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])["steps"]


@pytest.fixture
def run(run_copy, monkeypatch):
    monkeypatch.setattr(replay, "STEP_COUNT", 40)
    config = read_yaml(run_copy / "config.yaml") | {"explain": {"games": 8, "steps": 40}}
    (run_copy / "config.yaml").write_text(dump_yaml(config))
    return run_copy


@pytest.fixture
def run_with_markup(run):
    """A run with markup in every field that holds a name or a model's text."""
    with (run / "policy.txt").open("a") as policy, (run / "config.yaml").open("a") as config:
        policy.write(f"# {MARKUP}\n")
        config.write(f"# {MARKUP}\n")
    edit_json(run / "game.json", lambda env_info: env_info["actions"][1].update(description=MARKUP))
    edit_json(run / "evaluation.json", lambda scores: scores["constant"].update(action=MARKUP))
    statement = {"text": MARKUP, "claims": [{"kind": "matters", "variable": "y_player", "matters": False}]}
    record = {"model": MARKUP, "policy": (run / "policy.txt").read_text(), "statements": [statement]}
    (run / "narration.json").write_text(json.dumps(record))
    return run


def test_the_page_shows_what_plays_and_keeps_names_as_text(run_with_markup):
    page, agent = write_report(run_with_markup), load(run_with_markup)
    trajectory, steps = agent.watch(40, seed_namespace="replay"), parse_steps(page)
    assert [step["topActions"][0] for step in steps] == trajectory.actions[:, 0].tolist()
    assert np.allclose(
        [step["logits"] for step in steps], agent.policy.logits(trajectory.variables[:, 0]), atol=1e-3
    )
    assert all(
        f'<figure id="{name}"' in page for name in ("map", "learning", "ladder", "perception", "sheet")
    )
    assert "mean score of" in page
    assert "It has not been audited." in page
    assert 'id="injected"' not in page
    assert "In the words of &lt;/script&gt;" in page


def test_an_edited_formula_is_not_credited_with_the_old_score(run):
    (run / "policy.txt").write_text("logit_A0 = 0\nlogit_A1 = 1 if x_player > 0.5 else 0\nlogit_A2 = 0.5")
    page = write_report(run)
    assert "The formula has changed since it was scored" in page
    assert "mean score of" not in page
    assert all(step["conditions"] for step in parse_steps(page) if step["topActions"][0] == 1)


def test_the_replay_marks_losses_and_labels_terms_with_their_comments(run):
    (run / "policy.txt").write_text(
        "def score(x):\n    return 7*x  # go right\nlogit_A0 = 0\nlogit_A1 = -1\nlogit_A2 = score(x_player)"
    )
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', write_report(run))[1])
    rewards = load(run).watch(40, seed_namespace="replay").rewards[:, 0]
    assert data["losses"] == np.flatnonzero(rewards < 0).tolist() != []
    assert data["rewards"] == np.flatnonzero(rewards > 0).tolist()
    assert data["formulas"] == [["7*x_player", "go right"]]


def test_an_audit_is_shown_as_text_until_the_policy_changes(run):
    (run / "policy.txt").write_text("logit_A0 = 0\nlogit_A1 = x_player\nlogit_A2 = 0")
    audit_agent(load(run), 2, 40, groups=["lines"])
    edit_json(run / "audit.json", lambda audit: audit["findings"].append(MARKUP))
    page = write_report(run)
    for expected in (
        "The policy does not read",
        "removing line 2 (logit_A1)",
        'alt="Frames before each loss"',
    ):
        assert expected in page
    assert 'id="injected"' not in page
    (run / "policy.txt").write_text("logit_A0 = 0\nlogit_A1 = 0\nlogit_A2 = x_player")
    page = write_report(run)
    assert "The formula has changed since it was audited." in page
    assert "removing line" not in page


def make_score(mean, width=0.0, count=30, sticky_probability=0.25, **fields):
    interval = (mean - width, mean + width)
    return dict(
        mean=mean,
        std=0,
        interval=interval,
        returns=[mean] * count,
        sticky_probability=sticky_probability,
        **fields,
    )


def write_evaluation(run, score, **fields):
    policy, constant = (run / "policy.txt").read_text(), make_score(-0.0, action="A0")
    data = score | {"policy": policy, "terms": 1, "sticky": score, "constant": constant, "perception": {}}
    Evaluation(**data | fields).write(RunDirectory.open(run))


def get_text(page, tag):
    return " ".join(re.sub(r"<[^>]*>", " ", re.search(rf"<{tag}>.*</{tag}>", page, re.DOTALL)[0]).split())


def test_scores_have_intervals_protocols_and_baselines_at_any_scale(run):
    deterministic = make_score(0.05, count=4, sticky_probability=0)
    write_evaluation(run, make_score(0.04, 0.01), deterministic=deterministic, random=make_score(-0.02))
    page = write_report(run)
    header = get_text(page, "header")
    assert "0.0400 [0.0300, 0.0500] mean score of 30 episodes with sticky actions" in header
    assert "0.0500 without sticky actions, over 4 distinct starts" in header
    assert "The detector was not measured" in page
    assert 'class="notice' not in page.partition("</header>")[0]
    assert "constant action, A0 0 [0, 0] 0.25 30 episodes A random policy -0.0200" in get_text(page, "table")


@pytest.mark.parametrize("fields", [{"constant": make_score(2, action="A1")}, {"random": make_score(0.9)}])
def test_the_header_says_when_nothing_was_learned(fields, run):
    write_evaluation(run, make_score(1, 0.5), **fields)
    assert "by a formula Nothing was learned." in get_text(write_report(run), "header")


def test_an_edit_is_marked_even_after_it_is_scored(run):
    (run / "policy.txt").write_text("logit_A0 = 0\nlogit_A1 = x_player - 0.5\nlogit_A2 = 0")
    write_evaluation(run, make_score(3))
    page = write_report(run)
    assert "policy.txt was edited" in get_text(page, "header")
    assert "The edited formula 3.00" in get_text(page, "table")
    assert "in use" not in decode_chart(page, "ladder")


def test_recall_is_shown_with_its_worst_and_unmeasured_classes(run):
    perception = {"found": 0, "min_class_recall": 0, "unmeasured_class_count": 2}
    write_evaluation(run, make_score(1), perception=perception)
    text = get_text(write_report(run), "main")
    assert "it found 0.0% of the automatically labeled objects. The lowest recall of a class is 0.0%." in text
    assert "were not measured: 2." in text
    assert "Its centers" not in text


def test_a_comment_is_not_an_edit(run):
    with (run / "policy.txt").open("a") as file:
        file.write("# A note.\n")
    page = write_report(run)
    assert "was edited" not in page
    assert "in use" in decode_chart(page, "ladder")


def decode_chart(page, name):
    return base64.b64decode(re.search(rf'<figure id="{name}">.*?base64,(.*?)"', page)[1]).decode()


def test_a_run_without_optional_files_and_with_a_constant_formula_gets_a_page(run, monkeypatch):
    for name in ("evaluation.json", "ladder.json", "metrics.jsonl", "contact_sheet.png"):
        (run / name).unlink()
    (run / "policy.txt").write_text("logit_A0 = 0\nlogit_A1 = 0\nlogit_A2 = 0")
    monkeypatch.setattr(replay, "MAX_BYTES", 3000)
    page = write_report(run)
    assert re.findall(r'<figure id="(\w+)"', page) == ["map"]
    assert 1 < len(parse_steps(page)) < 40


def test_a_corrupt_evaluation_file_is_named(run):
    edit_json(run / "evaluation.json", lambda scores: scores.update(mean="high"))
    with pytest.raises(UserError, match=r"evaluation\.json"):
        write_report(run)


def test_curves_skip_gaps_and_take_the_last_of_a_repeated_step():
    rows = [
        {"stage": "train", "step": step, "score": score}
        for step, score in [(2, 1), (1, None), (2, 3), ([], 1)]
    ]
    assert extract_curve([*rows, {"stage": "extract", "step": 5, "score": 9}], "train", "score") == ([2], [3])


def test_the_map_puts_each_action_where_the_formula_plays_it(trained_run):
    agent = load(trained_run)
    policy = agent.encoder.task.parse("logit_A0 = 0\nlogit_A1 = x_player - 0.5\nlogit_A2 = 99*vx_player")
    states = PolicyStates(policy, agent.variables, agent.watch(40, games=4).variables)
    assert set(charts.select_map_variables(states)) == {"x_player", "vx_player"}
    xs, ys, actions = charts.compute_action_map(states, "x_player", "vx_player")
    assert (actions[0] == (xs > 0.5)).all()
    assert (actions[ys > 0.01] == 2).all()


@pytest.mark.slow
def test_the_mp4_plays_in_a_browser(run, tmp_path):
    from playwright.sync_api import sync_playwright

    write_video(load(run), tmp_path / "video.mp4", 15)
    (tmp_path / "video.html").write_text('<video src="video.mp4" muted autoplay></video>')
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=BROWSER_FLAGS)
        page = browser.new_page()
        page.goto((tmp_path / "video.html").as_uri())
        page.wait_for_function("document.querySelector('video').ended")
        assert page.locator("video").evaluate("(video) => video.duration") == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.parametrize("width", [1200, 340])
def test_the_page_works_offline_in_a_browser(width, run_with_markup):
    from playwright.sync_api import expect, sync_playwright

    steps, errors, requests = parse_steps(write_report(run_with_markup)), [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=BROWSER_FLAGS)
        page = browser.new_page(viewport={"width": width, "height": 800})
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((run_with_markup / "report.html").as_uri())
        for step in (3, 25):
            page.locator("#scrub").fill(str(step))
            expect(page.locator("#step")).to_have_text(f"step {step}")
            expect(page.locator("#frame")).to_have_attribute("src", steps[step]["frame"])
            expect(page.locator("#logits .selected .label")).to_have_text(f"A{steps[step]['topActions'][0]}")
            *amounts, lead = map(
                float, page.locator("#reasons > :is(.term, .total) .value").all_inner_texts()
            )
            assert sum(amounts) == pytest.approx(lead, abs=0.04)
            assert lead >= 0
            for logit, bar in zip(steps[step]["logits"], page.locator("#logits i").all(), strict=True):
                assert (bar.evaluate("(bar) => parseFloat(bar.style.left)") < 50) == (logit < 0)
            expect(page.locator("#arrows [data-action]")).to_have_count(2)
            expect(page.locator("#pulls > *")).to_have_count(len(steps[step]["pulls"]))
            expect(page.locator("#boxes rect")).to_have_count(len(steps[step]["boxes"]))
        page.get_by_label("Arrows").uncheck()
        expect(page.locator("#arrows")).to_be_hidden()
        page.get_by_label("Previous reward").click()
        expect(page.locator("#step")).to_have_text("step 14")
        expect(page.get_by_label("Previous reward")).to_be_disabled()
        page.get_by_role("button", name="Play").click()
        expect(page.locator("#step")).not_to_have_text("step 14")
        expect(page.locator("#explanation")).to_contain_text(MARKUP)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth || !image.complete)")
    assert not errors
    assert [url for url in requests if not url.startswith("data:")] == [
        (run_with_markup / "report.html").as_uri()
    ]
