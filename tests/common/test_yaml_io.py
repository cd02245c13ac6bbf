from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from insight_toolkit.common.errors import UserError
from insight_toolkit.common.options import Options
from insight_toolkit.common.validation import validate_data
from insight_toolkit.common.yaml_io import MAX_BYTES, dump_yaml, parse_yaml, read_yaml

CLEAN = "env: pong\ntrain:\n  rate: 0.0001\n  name: café\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "  \n\n").encode(),
        CLEAN.replace("\n", "\t\n").encode(),
        CLEAN.replace(": ", ":\t").replace("\n", "\t# why\n\t\n").encode(),
        CLEAN.replace("0.0001", "1e-4").encode(),
        CLEAN.replace("  ", "    ").rstrip().encode(),
        f"# Mine\n---\n{CLEAN}...\n".encode(),
        f"{CLEAN}---\n".encode(),
        '{\n\t"env": "pong",\n\t"train": {"rate": 1e-4, "name": "café"}\n}'.encode(),
    ],
)
def test_encodings_and_whitespace_variants_parse_equally(tmp_path, content):
    (tmp_path / "a.yaml").write_bytes(content)
    assert read_yaml(tmp_path / "a.yaml") == {"env": "pong", "train": {"rate": 0.0001, "name": "café"}}


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
ALIAS_CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param("a: 1\nb: 2\na: 3\n", 'line 3.*duplicate key "a"', id="repeated key"),
        pytest.param("a:\n\tb: 1\n", "line 2.*spaces", id="tab"),
        pytest.param("a:\xa01\nb: 2\n", "no-break spaces", id="pasted"),
        pytest.param("a: 1\n---\na: 2\n", "more than one document", id="two documents"),
        pytest.param("a: !!python/object/apply:os.getcwd []", "line 1.*constructor", id="python tag"),
        pytest.param("a: 2020-13-45", "month", id="bad date"),
        pytest.param("a: " + "9" * 5000, "not valid YAML", id="oversized integer"),
        pytest.param("#" * (MAX_BYTES + 1), "limit of 128 KB", id="size"),
        pytest.param("[" * 100_000, "limit of 20 levels", id="depth"),
        pytest.param(ALIAS_CHAIN, "limit of 20 levels", id="depth by aliases"),
        pytest.param("a: &a [*a]", "limit of 20 levels", id="cycle"),
        pytest.param(ALIAS_BOMB, "limit of 10,000 keys and values", id="size by aliases"),
    ],
)
def test_invalid_or_oversized_file_error_names_the_cause(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(UserError, match=f"a.yaml.*{message}"):
        read_yaml(tmp_path / "a.yaml")


def test_a_file_that_is_not_utf8_is_rejected(tmp_path):
    (tmp_path / "a.yaml").write_bytes(CLEAN.encode("cp1252"))
    with pytest.raises(UserError, match="UTF-8"):
        read_yaml(tmp_path / "a.yaml")


TOKENS = [
    *"ab1.-:?,[]{}#&*!|>'\"%\t\n ",
    ": ",
    "- ",
    "<<: ",
    "&a ",
    "*a",
    "---\n",
    "\\U",
    "0x",
    "%YAML 1.9\n",
]
TOKENS += [f"!!{tag} " for tag in ("int", "float", "bool", "set", "omap", "binary", "timestamp", "pairs")]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(TOKENS), max_size=12).map("".join))
def test_any_text_parses_or_raises_user_error(text):
    try:
        parse_yaml(text, "the text")
    except UserError as error:
        assert str(error).startswith("the text")


def test_dump_round_trips_in_order():
    data = {"z": [1e-5, None], "no": "on", "a": {"b": "1.0", "c": "x: y # z"}}
    assert list(parse_yaml(dump_yaml(data), "").items()) == list(data.items())


class Pet(Options):
    name: str
    size: Literal["small", "large"] = "small"


class Home(Options):
    pets: list[Pet]


def test_each_error_has_line_key_and_suggestion(tmp_path):
    path = tmp_path / "home.yaml"
    path.write_text("pets:\n  - name: Rex\n    size: larg\n  - nmae: Tom\n")
    with pytest.raises(UserError) as caught:
        validate_data(Home, read_yaml(path), path)
    assert str(caught.value).replace(str(path), "F").splitlines() == [
        "F, line 3: 'pets.0.size' should be 'small' or 'large', not 'larg'. Did you mean 'large'?",
        "F, line 4: 'pets.1.name' is missing.",
        "F, line 4: unknown key 'pets.1.nmae'. Did you mean 'name'?",
    ]
