"""An export that fails or is stopped leaves nothing that looks whole, and harms no other file."""

import resource
import signal
import subprocess
import sys
import time

import pytest

FORMATS = ["nemo", "lhotse", "kaldi", "webdataset", "parquet"]

# Far more rows than a test waits for.
ENDLESS = "SELECT id || value AS id, wave FROM clips CROSS JOIN range(100000)"
FEW = "SELECT id, wave FROM clips LIMIT 3"


@pytest.fixture
def export(command, dataset):
    def run(out, query=FEW, format="nemo", **options):
        arguments = ["export", dataset, out, "--format", format, "--sql", query]
        return command(*arguments, check=False, **options)

    return run


@pytest.fixture
def start(tmp_path):
    """Starts a program, and waits until it has written a sound under `tmp_path`."""
    children = []

    def run(*arguments):
        children.append(subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True))
        while not any(tmp_path.rglob("*.flac")):
            assert children[-1].poll() is None, children[-1].stderr.read()
            time.sleep(0.02)
        return children[-1]

    yield run
    for child in children:
        with child:
            child.kill()


def visible(folder):
    return sorted(path.name for path in folder.glob("[!.]*"))


@pytest.mark.parametrize("exists", [False, True], ids=["new", "empty"])
def test_a_kill_leaves_nothing_in_view_and_the_next_export_tidies_up(
    binary, dataset, export, start, tmp_path, exists
):
    out = tmp_path / "out"
    if exists:
        out.mkdir()
    child = start(binary, "export", dataset, out, "--format", "nemo", "--sql", ENDLESS)
    assert "another export is writing" in export(out).stderr
    child.kill()
    child.wait()
    assert (out.exists(), visible(out)) == (exists, [])

    assert export(out).returncode == 0
    assert visible(out) == ["audio", "manifest.jsonl", "wavefeed-export.json"]
    assert (len(list(tmp_path.rglob("*.flac"))), list(tmp_path.rglob(".*"))) == (3, [])


def test_ctrl_c_after_some_progress_leaves_nothing(binary, dataset, start, tmp_path):
    child = start(binary, "export", dataset, tmp_path / "out", "--format", "nemo", "--sql", ENDLESS)
    assert "/4,500,000 clips" in child.stderr.readline()
    child.send_signal(signal.SIGINT)
    assert (child.wait(), list(tmp_path.iterdir())) == (130, [])


def test_ctrl_c_in_python_leaves_nothing(dataset, start, tmp_path):
    code = (
        "import sys, wavefeed; "
        "wavefeed.open(sys.argv[1]).export(sys.argv[2], format='kaldi', sql=sys.argv[3])"
    )
    child = start(sys.executable, "-c", code, dataset, tmp_path / "out", ENDLESS)
    child.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in child.communicate()[1]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("format", FORMATS)
def test_a_write_that_fails_leaves_nothing(export, tmp_path, format):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    # The sounds fit, so what fails is a manifest or a shard, whose last bytes lie in a buffer.
    query = "SELECT id, md5(id) || md5(text) AS text, crop(wave, 1) FROM clips LIMIT 20"
    done = export(tmp_path / "out", query, format, preexec_fn=limit_files)
    assert (done.returncode, list(tmp_path.iterdir())) == (1, [])
    assert "cannot write the export: File too large" in done.stderr


def test_nothing_that_exists_is_touched(export, tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/.mine").write_text("mine")
    (tmp_path / "file").write_text("mine")
    (tmp_path / "link").symlink_to("folder")
    (tmp_path / "dangling").symlink_to("nowhere")
    before = sorted(tmp_path.rglob("*"))
    for name in ["folder", "file", "link", "dangling", "."]:
        done = export(name, cwd=tmp_path)
        assert (done.returncode, "exists, and was left as it is" in done.stderr) == (1, True)
    assert sorted(tmp_path.rglob("*")) == before
    assert (tmp_path / "file").read_text() == (tmp_path / "folder/.mine").read_text() == "mine"


@pytest.mark.parametrize(
    ("format", "query", "said"),
    [
        ("parquet", "SELECT * FROM clips WHERE number < 0", "no rows"),
        ("nemo", "SELECT id, text FROM clips", "neither sound nor features"),
        (
            "kaldi",
            "SELECT id, CASE WHEN number <> 9 THEN wave END AS x FROM clips",
            '"clip09": `x` is null',
        ),
        (
            "parquet",
            "SELECT CASE WHEN number < 3 THEN wave ELSE mel END AS x FROM clips",
            "`x` holds both waveforms and features",
        ),
        ("lhotse", "SELECT speaker AS id, wave FROM clips", '"m1": an earlier row has that id'),
        ("webdataset", "SELECT value AS split FROM range(101)", "limit of 100"),
        ("nemo", "SELECT a.id, b.id, a.wave FROM clips a, clips b", "two columns are called `id`"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(export, tmp_path, format, query, said):
    done = export(tmp_path / "out", query, format)
    assert (done.returncode, list(tmp_path.iterdir())) == (1, [])
    assert said in done.stderr


def test_a_missing_recording_stops_the_export_and_is_named(command, clips, tmp_path):
    (tmp_path / "m.csv").write_text(f"id,path\na,{clips[0]['audio_filepath']}\nb,gone.wav\n")
    done = command("export", "m.csv", "out", "--format", "parquet", cwd=tmp_path, check=False)
    assert (done.returncode, visible(tmp_path)) == (1, ["m.csv"])
    assert 'the row "b"' in done.stderr
    assert "gone.wav" in done.stderr
