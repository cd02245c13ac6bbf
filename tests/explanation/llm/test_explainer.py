import json
from unittest.mock import Mock

import jsonschema
import pytest
from markdown_it import MarkdownIt

from insight_toolkit.api import LlmError, UserError
from insight_toolkit.common.files import FileStore
from insight_toolkit.config import ComponentConfig
from insight_toolkit.explanation.llm.explainer import LlmExplainer, render_statements, request_statements
from insight_toolkit.explanation.llm.schema import build_reply_schema
from insight_toolkit.explanation.llm.templates import load_prompts, render_grounding
from insight_toolkit.explanation.llm.verification import Statement, parse_reply, verify_statement

DOWN = {"kind": "push", "variable": "dy_ball", "direction": "towards", "action": "DOWN"}
TRUE = {"text": "It follows the ball down.", "claims": [DOWN]}
FALSE = {"text": "It flees the ball.", "claims": [DOWN, DOWN | {"action": "UP"}]}
CORRECTED = {"text": "It follows the ball up.", "claims": [DOWN | {"action": "UP", "direction": "away"}]}


def make_reply(*statements):
    return json.dumps({"reasoning": "Unchecked reasoning.", "statements": statements})


def run_conversation(states, *replies):
    requests = []

    def request_reply(messages):
        requests.append(messages)
        if isinstance(answer := replies[len(requests) - 1], Exception):
            raise answer
        return answer

    return render_statements(
        "m", request_statements(request_reply, [], load_prompts()["correction"], states), states
    ), requests


def test_true_statements_are_shown_with_their_tests_and_nothing_else_is(follower):
    text, requests = run_conversation(follower, make_reply(TRUE))
    assert len(requests) == 1
    assert "- It follows the ball down.\n  - *Tested:* raising `dy_ball` pushes towards DOWN" in text
    assert "1 of the model's 1 claims held" in text
    assert "reasoning" not in text


def test_a_false_claim_is_sent_back_and_its_correction_kept(follower):
    text, requests = run_conversation(follower, make_reply(TRUE, FALSE), make_reply(CORRECTED))
    assert "It flees the ball." in requests[1][-1]["content"]
    assert "in 0% of" in requests[1][-1]["content"]
    assert "ball down" in text
    assert "ball up" in text
    assert "flees" not in text
    assert "3 of the model's 4 claims held" in text


@pytest.mark.parametrize("second", [make_reply(FALSE), "Sorry.", LlmError("Gone.")])
def test_a_claim_left_false_is_dropped_with_its_prose_after_one_retry(second, follower):
    text, requests = run_conversation(follower, make_reply(TRUE, FALSE), second)
    assert len(requests) == 2
    assert "ball down" in text
    assert "flees" not in text
    assert "1 of its 2 statements lacked support" in text


def test_a_malformed_reply_gets_one_more_try(follower):
    assert "ball down" in run_conversation(follower, make_reply(TRUE)[:-9], make_reply(TRUE))[0]
    with pytest.raises(LlmError, match="two replies"):
        run_conversation(follower, "I think it plays well.", '{"statements": 3}')


@pytest.mark.parametrize(
    ("text", "claims", "expected_error"),
    [
        ("It is clever.", [], "no claim"),
        ("It follows the ball.", [DOWN | {"direction": "sideways"}], "malformed"),
        ("It follows the ball.", ["dy_ball"], "malformed"),
        ("It follows the Enemy.", [DOWN], "names Enemy"),
        ("It watches spin_ball.", [DOWN], "names spin_ball"),
        ("It never follows the ball.", [DOWN], "says 'never'"),
        ("A low ball makes it play UP.", [DOWN], "names UP"),
    ],
)
def test_prose_that_its_claims_do_not_cover_is_refused(text, claims, expected_error, follower):
    assert expected_error in verify_statement(Statement(text=text, claims=claims), follower).errors[0]


@pytest.mark.parametrize("wrapping", ["```json\n%s\n```", '<think>{"a": 1} {</think> Here: %s Done.'])
def test_the_json_is_found_inside_other_text(wrapping):
    assert parse_reply(wrapping % make_reply(TRUE)) == [Statement(**TRUE)]


@pytest.mark.parametrize(
    "template",
    [
        "A first try: {draft} </think> {final}",
        "<think>{draft}</think>{draft}</think>\n```json\n{final}\n```",
        "<thinking>{draft}</thinking>{final}",
        "[THINK]{draft}[/THINK]{final}",
    ],
)
def test_only_the_text_after_the_reasoning_is_parsed(template):
    assert parse_reply(template.format(draft=make_reply(FALSE), final=make_reply(TRUE))) == [
        Statement(**TRUE)
    ]


@pytest.mark.parametrize("template", ["<think>{draft} But wait", "{draft}</think>I cannot say."])
def test_a_draft_without_a_final_answer_is_not_a_reply(template):
    assert parse_reply(template.format(draft=make_reply(TRUE))) is None


@pytest.mark.parametrize(
    "text", ["<img src=x> ![a](b) **c** _d_ `e` &amp;", "# a\n\n<script>", "1. a", "- a"]
)
def test_a_models_words_stay_text(text, follower):
    markdown = render_statements("m", [Statement(text=text, claims=[DOWN])], follower)
    inline = [token for token in MarkdownIt().parse(markdown) if token.type == "inline"][1]
    assert [(token.type, token.content) for token in inline.children] == [("text", " ".join(text.split()))]


def test_the_grounding_holds_the_task_the_coordinates_and_the_policy(follower, env_info):
    prompt = render_grounding(load_prompts()["grounding"], follower, env_info, None)
    for part in (
        "UP (moves up)",
        "dy_ball: how far the ball is below",
        follower.policy.text,
    ):
        assert part in prompt


def test_a_users_template_replaces_only_the_builtin_of_its_name(tmp_path):
    (tmp_path / "decision.txt").write_text("\ufeffIn French, for $5: $facts", encoding="utf-8")
    prompts = load_prompts(tmp_path)
    assert prompts["decision"].safe_substitute(facts="F") == "In French, for $5: F"
    assert prompts["grounding"].template == load_prompts()["grounding"].template


def test_an_invalid_prompt_directory_is_refused(tmp_path):
    with pytest.raises(UserError, match="not a directory with"):
        load_prompts(tmp_path)
    (tmp_path / "decision.txt").write_text("$fact")
    with pytest.raises(UserError, match="Did you mean 'facts'"):
        load_prompts(tmp_path)


COIN_POLICY = """\
gap = dy_coin
logit_NOOP = 0
logit_UP = -gap
logit_DOWN = gap
logit_LEFT = -dx_coin
logit_RIGHT = dx_coin
logit_FIRE = None
"""
DRIVES = {"kind": "drives", "variable": "dy_coin", "direction": "raises", "line": "gap"}
STEERS = {"kind": "steers", "object": "coin", "direction": "towards"}


def test_each_step_is_told_only_the_earlier_claims_that_held(make_sample, tmp_path):
    push = {"kind": "push", "variable": "gap", "direction": "towards", "action": "DOWN"}
    claims = [[DRIVES, DRIVES | {"direction": "lowers"}], [push], [STEERS]]
    replies = [json.dumps({"statements": [{"claims": each, "text": "It chases."}]}) for each in claims]
    llm = LlmExplainer(ComponentConfig(name="mock"), load_prompts(), FileStore(tmp_path))
    llm._llm = Mock(complete_json=Mock(side_effect=replies))
    steps = llm.request_interpretation(make_sample(COIN_POLICY), None, "Some facts.")
    assert [statements[0].claims for statements in steps.values()] == claims
    calls = [call.args for call in llm._llm.complete_json.call_args_list]
    for reply, (_, schema) in zip(replies, calls, strict=True):
        jsonschema.validate(json.loads(reply), schema)
    lines, actions, summary = (messages[-1]["content"] for messages, _ in calls)
    assert "most: gap?" in lines
    assert "raises `gap`" in actions
    assert "raising `gap` pushes towards DOWN" in summary
    assert "lowers `gap`" not in actions + summary
    assert ["Some facts." in each for each in (lines, actions, summary)] == [False, False, True]


@pytest.mark.parametrize(
    "claim",
    [
        STEERS | {"object": "ball"},
        DRIVES,
        {"kind": "rule", "when": "spin > 0", "action": "UP"},
        {"kind": "rule", "when": "dy_coin > 0", "action": "FIRE"},
    ],
)
def test_the_schema_rejects_names_and_kinds_that_the_step_does_not_have(claim, make_sample):
    schema = build_reply_schema("interpretation", make_sample(COIN_POLICY, row_count=20))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"statements": [{"claims": [claim], "text": "A sentence."}]}, schema)


@pytest.mark.parametrize(
    ("text", "claim", "error_count"),
    [
        ("It chases the coin.", STEERS, 0),
        ("It avoids the coin.", STEERS, 1),
        ("It avoids the coin.", STEERS | {"direction": "away"}, 1),
        ("It chases sharks.", STEERS, 1),
    ],
)
def test_steering_needs_a_true_claim_with_the_same_object_and_direction(
    text, claim, error_count, make_sample
):
    sample = make_sample(COIN_POLICY)
    assert (
        len(verify_statement(Statement(text=text, claims=[claim]), sample.states, sample).errors)
        == error_count
    )
