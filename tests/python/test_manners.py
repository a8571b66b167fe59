"""How the command behaves in a terminal, a pipe and a shell."""

import csv
import io
import json
import re
import shlex
import signal
import subprocess

import pyarrow.parquet
import pytest

# Retitles the window, clears the screen in two ways, rings, and goes back to the line's start.
STEERING = "a\x1b]0;title\x07\x1b[2J\x9b2J\x7f\rz"


@pytest.fixture(scope="module")
def commands(command):
    listing = command("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    names = set(re.findall(r"^  (\w+)", listing, re.MULTILINE)) - {"help"}
    assert {"build", "report", "completions"} <= names
    return sorted(names)


@pytest.fixture
def steering(clips, tmp_path):
    """A manifest with control characters in a column's name, in values, and in a missing path."""
    rows = [
        {"id": STEERING + name, "audio_filepath": path, "speaker": STEERING, STEERING: [STEERING]}
        for name, path in [("1", clips[0]["audio_filepath"]), ("2", STEERING + ".wav")]
    ]
    (tmp_path / "m.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return tmp_path / "m.jsonl"


def test_every_help_has_examples_with_options_that_exist(command, commands):
    for name in commands:
        options, *examples = re.split(r"^Examples?:$", command(name, "--help").stdout, flags=re.M)
        own = re.findall(rf"wavefeed {name}\b([^|#\n]*)", "".join(examples))
        assert own, name
        assert set(re.findall(r" (--[\w-]+)", " ".join(own))) <= set(re.split(r"[\s,]+", options))


def test_a_recipe_is_not_copied_into_a_folder_named_like_a_bucket(command, tmp_path):
    done = command("recipes", "waveform", "-o", "s3://store/mine", cwd=tmp_path, check=False)
    assert (done.returncode, "local disk" in done.stderr) == (2, True)
    assert list(tmp_path.iterdir()) == []


def test_a_feed_may_begin_with_a_comment(command, dataset):
    feed = "-- whole clips\nSELECT mel FROM clips"
    command("bench", dataset, "--sql", feed, "--batch-size", 2, "--seconds", 0)


def test_bash_completes_commands_and_options(binary):
    def complete(*words):
        script = f"""
            source <({shlex.quote(str(binary))} completions bash)
            COMP_WORDS=(wavefeed {" ".join(words)}) COMP_CWORD={len(words)}
            _wavefeed wavefeed "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
            echo "${{COMPREPLY[@]}}"
        """
        return subprocess.check_output(["bash", "-c", script], text=True).split()

    assert complete("rep") == ["report"]
    assert complete("report", "--ins") == ["--inspect"]


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_are_told_of_every_command(command, commands, shell):
    assert set(commands) <= set(re.findall(r"\w+", command("completions", shell).stdout))


@pytest.mark.parametrize("arguments", [["--help"], ["sql", "--nonsense"]], ids=str)
def test_no_color_is_obeyed(terminal, arguments):
    assert "\x1b[" in terminal(*arguments).read()
    assert "\x1b" not in terminal(*arguments, NO_COLOR="1").read()


@pytest.mark.parametrize("form", ["table", "jsonl", "csv", "parquet"])
def test_a_closed_pipe_ends_the_command_quietly(binary, dataset, form):
    query = "SELECT value, md5(CAST(value AS VARCHAR)) FROM range(100000)"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([binary, "sql", dataset, query, "--format", form], **pipes) as child:
        assert child.stdout.read(1)
        child.stdout.close()
        assert child.stderr.read() == b""
    assert child.returncode == -signal.SIGPIPE


def test_control_characters_in_data_do_not_reach_a_terminal(terminal, steering, tmp_path):
    data, everything = tmp_path / "d.lance", "SELECT * FROM manifest"
    build = ["build", steering, data, "--sql", "SELECT id, decode_audio(audio) AS x FROM manifest"]
    for arguments in [
        *(["sql", steering, everything, "--format", form] for form in ["table", "csv", "jsonl"]),
        ["sql", steering, everything, "--json"],
        ["sql", steering, "SELECT CAST(speaker AS INT) FROM manifest"],
        ["sql", steering, "SELECT nonsense FROM manifest"],
        ["sql", steering, "SELECT decode_audio(audio) FROM manifest"],
        ["sql", steering, "SELECT 1", STEERING],
        ["stats", steering, "--by", "speaker"],
        ["stats", steering, "--by", "speaker", "--json"],
        ["report", steering, "-o", tmp_path / "r.html", "--json"],
        [*build, "--max-rejects", "0"],
        build,
        ["sql", data, "SELECT * FROM rejects"],
    ]:
        shown = terminal(*arguments).read()
        # The progress bar's own ways to move the cursor and clear a line.
        text = re.sub(r"\r?\x1b\[(\d*[AB]|2K)|\r+\n", "", shown)
        assert "2J" in text, arguments
        assert text.isprintable(), (arguments, shown)


def test_json_on_a_terminal_is_still_the_same_value(terminal, dataset):
    query = "SELECT 'é©' || chr(155) || chr(127) || chr(27) AS x"
    assert json.loads(terminal("sql", dataset, query, "--json").read())["rows"] == [
        {"x": "é©\x9b\x7f\x1b"}
    ]


def test_formulas_stay_text_in_csv_and_nothing_changes_in_jsonl_or_parquet(binary, tmp_path):
    formulas = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", '=HYPERLINK("a","b")']
    texts = [*formulas, "-5", "a=b", STEERING, "<b>\n'"]
    rows = [json.dumps({"audio_filepath": "a.wav", "text": text}) + "\n" for text in texts]
    (tmp_path / "m.jsonl").write_text("".join(rows))

    def output(form):
        query = 'SELECT text AS "=x" FROM manifest'
        return subprocess.check_output(
            [binary, "sql", tmp_path / "m.jsonl", query, "--format", form]
        )

    cells = [row[0] for row in csv.reader(io.StringIO(output("csv").decode(), newline=""))]
    assert cells == ["'=x", *("'" + text for text in formulas), *texts[len(formulas) :]]
    assert [json.loads(line)["=x"] for line in output("jsonl").splitlines()] == texts
    assert pyarrow.parquet.read_table(io.BytesIO(output("parquet")))["=x"].to_pylist() == texts
