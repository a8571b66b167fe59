"""The module as a guest in a process: forks, signals, threads, exit, and the command."""

import json
import signal
import tomllib
from pathlib import Path

import pytest

import wavefeed

ROOT = Path(__file__).parents[2]

# Would run for hours.
ENDLESS = "SELECT max(a.value * b.value % 7) FROM range(3000000) a, range(3000000) b"

INTERRUPT_SOON = """
        import os, signal, sys, threading, wavefeed
        # The timer's thread runs only if the call under test releases the GIL.
        timer = threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT))
"""


def test_a_forked_child_of_a_user_of_the_engine_is_refused_and_exits(script, dataset):
    printed = script(
        """
        import gc, os, sys, wavefeed
        data = wavefeed.open(sys.argv[1])
        direct = data.feed("SELECT mel FROM clips", batch_size=1)
        mapped = data.feed("SELECT mel FROM clips", batch_size=1, map=dict)
        loops = [iter(direct), iter(mapped)]
        for loop in loops:
            next(loop)
        if os.fork() == 0:
            for use in [
                lambda: next(loops[0]),
                lambda: next(loops[1]),
                lambda: len(direct),
                lambda: data.sql("SELECT 1"),
                lambda: wavefeed.open(sys.argv[1]),
                lambda: wavefeed.build(sys.argv[1]),
            ]:
                try:
                    use()
                except wavefeed.ForkError as error:
                    print("spawn" in str(error))
            del data, direct, mapped, loops, loop
            gc.collect()
            sys.exit(0)
        print(os.wait()[1], [1 + len(list(loop)) == len(direct) for loop in loops])
        """,
        dataset,
    )
    assert printed.splitlines() == ["True"] * 6 + ["0 [True, True]"]


def test_a_child_forked_after_the_import_alone_feeds(script, dataset, clips):
    printed = script(
        """
        import os, sys, wavefeed
        if os.fork() == 0:
            print(len(list(wavefeed.open(sys.argv[1]).feed("SELECT mel FROM clips", batch_size=1))))
            sys.exit(0)
        print(os.wait()[1])
        """,
        dataset,
    )
    assert printed.split() == [str(len(clips)), "0"]


@pytest.mark.parametrize(
    "call",
    [
        f"data.sql({ENDLESS!r})",
        f"data.feed('SELECT mel FROM clips WHERE number < ({ENDLESS})', batch_size=1)",
        "list(data.feed('SELECT mel FROM clips', batch_size=1, map=lambda _: time.sleep(1)))",
    ],
    ids=["query", "start of a feed", "loop"],
)
def test_ctrl_c_interrupts(script, dataset, clips, call):
    printed = script(
        f"""{INTERRUPT_SOON}
        import time
        data = wavefeed.open(sys.argv[1])
        try:
            timer.start()
            {call}
        except KeyboardInterrupt:
            print(data.sql("SELECT count(*) FROM clips")[0][0])
        """,
        dataset,
    )
    assert int(printed) == len(clips)


def test_ctrl_c_stops_a_build_and_commits_nothing(script, manifest, tmp_path):
    slow = """
        SELECT id || '-' || value AS id, rms_db(pitch_shift(decode_audio(audio), value / 1e3)) AS db
        FROM manifest, range(4000)"""
    printed = script(
        f"""{INTERRUPT_SOON}
        try:
            timer.start()
            wavefeed.build(sys.argv[1], sys.argv[2], sql=sys.argv[3])
        except KeyboardInterrupt:
            print("interrupted")
        """,
        manifest,
        tmp_path / "a.lance",
        slow,
    )
    assert printed == "interrupted\n"
    with pytest.raises(wavefeed.DatasetError):
        wavefeed.open(tmp_path / "a.lance")


def test_abandoned_loops_leave_nothing_behind_and_do_not_hold_up_the_exit(script, dataset):
    printed = script(
        """
        import json, os, sys, threading, wavefeed
        data = wavefeed.open(sys.argv[1])
        feed = data.feed("SELECT mel FROM clips", batch_size=1, map=dict)
        counts = []
        for _ in range(30):
            next(iter(feed))
            counts.append([len(os.listdir(f"/proc/self/{kind}")) for kind in ["task", "fd"]])
        print(json.dumps([counts[0], counts[-1], threading.active_count(), "torch" in sys.modules]))
        unfinished = iter(feed)
        next(unfinished)
        """,
        dataset,
    )
    first, last, python_threads, imported_torch = json.loads(printed)
    # A joined thread may be listed for a moment longer; a leak would add thirty.
    assert last[0] <= first[0] + 3
    assert last[1] <= first[1] + 1
    assert (python_threads, imported_torch) == (1, False)


@pytest.mark.parametrize(
    "work",
    [
        "list(data.feed(query, batch_size=4))",
        "list(direct)",
        "list(mapped)",
        "data.sql(query)",
        f"data.sql({ENDLESS!r})",
    ],
    ids=["new feeds", "loop", "loop with map", "queries", "endless query"],
)
def test_python_exits_cleanly_while_a_daemon_thread_is_at_work(python, dataset, work):
    code = f"""if True:
        import sys, threading, time, wavefeed
        data, query = wavefeed.open(sys.argv[1]), "SELECT log_mel(wave) AS x FROM clips"
        direct, mapped = (data.feed(query, batch_size=4, map=map) for map in [None, dict])
        def run():
            while True:
                {work}
        threading.Thread(target=run, daemon=True).start()
        time.sleep(0.2)"""
    assert [python("-c", code, dataset).stderr for _ in range(3)] == [""] * 3


def test_no_more_threads_start_than_an_epoch_has_steps(script, dataset):
    printed = script(
        """
        import pathlib, sys, time, wavefeed
        feed = wavefeed.open(sys.argv[1]).feed("SELECT mel FROM clips", batch_size=9, threads=1024)
        tasks = pathlib.Path("/proc/self/task")
        # A thread takes its name only once it runs, and this epoch may be over sooner.
        names = lambda: time.sleep(0.2) or [name.read_text() for name in tasks.glob("*/comm")]
        print(max(names().count("wavefeed-feed\\n") for _ in feed))
        """,
        dataset,
    )
    assert int(printed) == 5


def test_the_module_is_the_command_too(python, command, dataset):
    query = ["sql", dataset, "SELECT id FROM clips ORDER BY id", "--format", "csv"]
    assert python("-m", "wavefeed", *query).stdout == command(*query).stdout
    assert python("-m", "wavefeed", "--no-such-flag", check=False).returncode == 2
    assert command("--version").stdout.split() == ["wavefeed", wavefeed.__version__]


def test_the_stub_matches_the_native_module(python, tmp_path):
    config = ROOT / "pyproject.toml"
    done = python("-m", "mypy.stubtest", "wavefeed._wavefeed", "--mypy-config-file", config)
    assert "Success" in done.stdout


def test_both_pyproject_files_describe_one_package():
    root, inner = (tomllib.loads((ROOT / f / "pyproject.toml").read_text()) for f in ["", "python"])
    for table in ["build-system", "project"]:
        assert root[table] == inner[table]


# Runs a feed over a copy of the dataset until it has mapped its packs.
MAPPING_FEED = """
import faulthandler, mmap, os, pathlib, resource, shutil, signal, sys, wavefeed
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
packs = list(pathlib.Path(shutil.copytree(sys.argv[1], sys.argv[2]), "_blobs").iterdir())
{before}
feed = wavefeed.open(sys.argv[2]).feed("SELECT crop(mel, 20) AS x FROM clips", batch_size=4)
for _ in range(30):
    list(feed)
{after}
"""

CUT_THE_PACKS = """
for pack in packs:
    os.truncate(pack, 5000)
try:
    for _ in range(5):
        list(feed)
except wavefeed.FeedError as error:
    print(error)
"""

READ_A_CUT_MAP = """
with open(sys.argv[2] + "/own", "w+b") as file:
    file.truncate(100_000)
    own = mmap.mmap(file.fileno(), 0)
    file.truncate(0)
    own[50_000]
"""


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", ""),
        ("faulthandler.enable()", ""),
        ("", "faulthandler.enable(); list(feed)"),
        ("faulthandler.enable()", "faulthandler.disable(); list(feed)"),
        ("signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGBUS])", ""),
    ],
)
def test_a_pack_cut_under_a_feed_is_an_error_whoever_handles_bus_errors(
    python, dataset, tmp_path, before, after
):
    code = MAPPING_FEED.format(before=before, after=after) + CUT_THE_PACKS
    done = python("-c", code, dataset, tmp_path / "copy")
    assert "cannot read" in done.stdout
    assert done.stderr == ""


@pytest.mark.parametrize(
    "cause", [READ_A_CUT_MAP, "os.kill(os.getpid(), signal.SIGBUS); list(feed)"]
)
@pytest.mark.parametrize("before", ["", "faulthandler.enable()"])
def test_the_bus_errors_of_other_code_go_where_they_went(python, dataset, tmp_path, before, cause):
    code = MAPPING_FEED.format(before=before, after=cause)
    done = python("-c", code, dataset, tmp_path / "copy", check=False)
    assert done.returncode == -signal.SIGBUS
    assert ("Fatal Python error: Bus error" in done.stderr) == bool(before)
