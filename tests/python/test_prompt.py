"""The SQL prompt, typed at through a pseudo-terminal."""

import pexpect
import pytest

ENTER, UP, CTRL_C, CTRL_D = "\r", "\x1b[A", "\x03", "\x04"


@pytest.fixture
def prompt(terminal, dataset):
    """Starts a prompt over the dataset."""

    def start():
        child = terminal("sql", dataset)
        child.expect_exact("sql> ")
        return child

    return start


def answer(child, keys):
    """Types the keys and Enter, and gives what is printed before the next prompt."""
    child.send(keys + ENTER)
    # The editor turns bracketed paste off when it hands a statement over, and on again afterwards.
    child.expect_exact("\x1b[?2004l")
    child.expect_exact("\x1b[?2004h")
    printed = child.before
    child.expect_exact("sql> ")
    return printed


def test_a_statement_ends_at_a_semicolon_outside_quotes_and_comments(prompt):
    child = prompt()
    lines = [
        "SELECT 6 * 7 AS n, -- not yet;",
        "length('é;",
        "b') AS m",
        "FROM clips LIMIT 1; -- now",
    ]
    assert "| 42 | 4 |" in answer(child, ENTER.join(lines))
    both = answer(child, "SELECT 'é' || 1 AS a; SELECT 1000 + 2 AS b;")
    assert "é1" in both
    assert "1002" in both


def test_history_outlives_the_prompt(prompt):
    first = prompt()
    answer(first, f"SELECT 6 * 7{ENTER}AS n;")
    first.send(CTRL_D)
    first.expect(pexpect.EOF)
    assert first.wait() == 0
    assert "| 42 |" in answer(prompt(), UP)


def test_tab_completes_keywords_columns_functions_arguments_and_tables(prompt):
    child = prompt()
    assert "| m1 " in answer(child, "SEL\t speak\t FROM cl\t LIMIT 1;")
    printed = answer(child, "SELECT log_m\tcrop(wa\t, 16000), n_me\t13) AS x FROM clips LIMIT 1;")
    assert "features 101×13 f32, 1.0 s" in printed


def test_ctrl_c_cancels_the_query_or_the_line_alone(prompt):
    child = prompt()
    child.send("SELECT sum(value % 7) FROM range(1000000000000000);" + ENTER)
    child.expect_exact("\x1b[?2004l")
    assert child.expect_exact(["sql> ", pexpect.TIMEOUT], timeout=2) == 1
    child.send(CTRL_C)
    child.expect_exact("cancelled")
    child.expect_exact("sql> ")

    child.send("SELECT nonsense" + CTRL_C)
    child.expect_exact("\x1b[?2004h")
    assert "| 45 " in answer(child, "SELECT count(*) FROM clips;")
    child.send("exit" + ENTER)
    child.expect(pexpect.EOF)
    assert child.wait() == 0


def test_a_misspelt_name_gets_a_suggestion(prompt):
    child = prompt()
    for query, meant in [
        ("SELECT txet FROM clips;", "did you mean `text`?"),
        ("SELECT id FROM clips WHERE speakr = 'm1';", "did you mean `speaker`?"),
        ("SELECT id FROM clip;", "did you mean `clips`?"),
        ("SELECT logmel(wave) FROM clips;", "Did you mean 'log_mel'?"),
        ("SELECT log_mel(wave, nmels => 3) FROM clips;", "did you mean `n_mels`?"),
    ]:
        assert meant in answer(child, query)
    assert "did you mean" not in answer(child, "SELECT zzzzzz FROM clips;")
