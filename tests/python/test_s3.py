"""Manifests, audio and datasets on a real S3 server."""

import contextlib
import io
import json
import os
import subprocess
import sys
import tarfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import PIPE

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import seaweed
import soundfile
from pyarrow.fs import FileSelector, FileType

MEL = """
SELECT id, text,
       quantize(log_mel(white_noise(decode_audio(audio), uniform(-60, -40))), 'f16') AS mel
FROM manifest
"""
LEVEL = "SELECT id, rms_db(decode_audio(audio)) AS level FROM manifest"
WAVE = "SELECT id, decode_audio(audio) AS wave FROM manifest"

FEED = """
import hashlib, json, sys, wavefeed
dataset, query, options = sys.argv[1:]
options = {"batch_size": 8, "large_reads": True} | json.loads(options)
feed = wavefeed.open(dataset).feed(query, **options)
print(hashlib.md5(b"".join(batch["x"].tobytes() for batch in feed)).hexdigest())
"""

PAUSED_FEED = """
import sys, wavefeed
feed = wavefeed.open(sys.argv[1]).feed("SELECT wave FROM clips", batch_size=1)
input("open\\n")
print(len(list(feed)))
"""

BUILDS_BESIDE_OUTAGES = """
import sys, threading, wavefeed
far, manifest, near, sql = sys.argv[1:]
outages, done = [], threading.Event()

def fail_again_and_again():
    while not done.is_set():
        try:
            wavefeed.open(far)
        except wavefeed.DatasetError as error:
            outages.append(error)

thread = threading.Thread(target=fail_again_and_again)
thread.start()
try:
    while len(outages) < 50:
        report = wavefeed.build(manifest, near, sql=sql, seed=len(outages), progress=False)
finally:
    done.set()
    thread.join()
print(report["rejected"], "does not answer" in str(outages[0]))
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with seaweed.serve(tmp_path_factory.mktemp("seaweed")) as running:
        yield running


class Bucket:
    """A prefix of the bucket for one test, and the command with the bucket's variables."""

    def __init__(self, client, relay, command):
        self.client, self.relay, self.command = client, relay, command
        # Keys that a URL would have to escape.
        self.prefix = f"store/a b#ü%20/{uuid.uuid4().hex}"
        self.environment = os.environ | relay.environment

    def url(self, name):
        return f"s3://{self.prefix}/{name}"

    def put(self, name, data):
        with self.client.open_output_stream(f"{self.prefix}/{name}") as stream:
            stream.write(data)

    def objects(self, folder):
        found = self.client.get_file_info(
            FileSelector(f"{self.prefix}/{folder}", allow_not_found=True, recursive=True)
        )
        return [each for each in found if each.type == FileType.File]

    def put_corpus(self, clips):
        rows = []
        for clip in clips:
            self.put(f"audio/{clip['id']}.wav", Path(clip["audio_filepath"]).read_bytes())
            rows.append(clip | {"audio_filepath": f"../audio/{clip['id']}.wav"})
        self.put("lists/train.jsonl", "".join(json.dumps(row) + "\n" for row in rows).encode())
        return self.url("lists/train.jsonl")

    def run(self, *arguments, variables=None, **options):
        return self.command(*arguments, env=self.environment | (variables or {}), **options)

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)

    def values(self, dataset, column):
        query = f"SELECT id, to_list({column}) FROM clips ORDER BY id"
        return self.run("sql", dataset, query, "--format", "jsonl").stdout


@pytest.fixture
def s3(server, command):
    port, client = server
    relay = seaweed.Relay(port)
    yield Bucket(client, relay, command)
    relay.close()


@pytest.fixture
def feed(s3, python):
    """The hash of an epoch, from a process that has the bucket's variables."""
    return lambda dataset, query, **options: (
        python("-c", FEED, dataset, query, json.dumps(options), env=s3.environment).stdout
    )


@contextlib.contextmanager
def cluster(s3, binary, *allowed):
    """Runs a scheduler and a worker, and gives the scheduler's URL."""
    scheduler = subprocess.Popen([binary, "scheduler", "--port", "0"], stdout=PIPE, text=True)
    url = scheduler.stdout.readline().strip()
    arguments = [binary, "worker", "--scheduler", url, "--allow", *allowed]
    worker = subprocess.Popen(arguments, env=s3.environment)
    try:
        yield url
    finally:
        for process in (worker, scheduler):
            process.kill()
            process.communicate()


def wav(samples):
    file = io.BytesIO()
    soundfile.write(file, samples, 16_000, format="WAV")
    return file.getvalue()


def noise(seed, seconds):
    return np.random.default_rng(seed).uniform(-0.5, 0.5, int(16_000 * seconds))


def test_a_dataset_lives_its_whole_life_on_s3(s3, feed, clips, manifest, tmp_path):
    dataset, local = s3.url("speech.lance"), tmp_path / "speech.lance"
    assert s3.json("build", s3.put_corpus(clips), dataset, "--sql", MEL)["computed"] == len(clips)
    s3.run("build", manifest, local, "--sql", MEL)
    for query in [
        "SELECT mel AS x FROM clips",
        "SELECT spec_augment(crop(mel, 20)) AS x FROM clips",
    ]:
        assert feed(dataset, query) == feed(local, query)
    hours = "SELECT count(*), sum(seconds(mel)), max(text) FROM clips"
    assert s3.run("sql", dataset, hours).stdout == s3.run("sql", local, hours).stdout

    before = s3.relay.received
    assert s3.json("build", dataset)["committed"] is False
    assert s3.relay.received - before < sum(each.size for each in s3.objects("audio")) / 5

    s3.put("audio/clip03.wav", wav(noise(0, clips[3]["duration"])))
    assert s3.json("build", dataset)["computed"] == 1
    s3.run("tag", dataset, "second")
    assert [change["id"] for change in s3.json("diff", dataset)["changed"]] == ["clip03"]
    s3.run("tag", dataset, "second", "--delete")

    report = s3.json("build", dataset, "--sql", WAVE)
    # A slow build leaves enough tiny packs to be merged, which replaces version 3 too.
    freed = s3.json("gc", dataset, "--keep", "1")
    assert freed["versions_removed"] == ([1, 2, 3] if freed["packs_repacked"] else [1, 2])
    assert sum(pack.size for pack in s3.objects("speech.lance/_blobs")) == report["bytes"]
    assert s3.json("verify", dataset)["payloads"] == len(clips)
    assert s3.objects("speech.lance/_wavefeed/leases") == []


def test_folders_archives_and_parquet_are_read_in_place(s3, tmp_path):
    sounds = {f"{label}/{n}.wav": wav(noise(n, 0.1 + n / 10)) for n, label in enumerate("aabb")}
    archive, table = io.BytesIO(), io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, data in sounds.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    embedded = [{"bytes": data, "path": name} for name, data in sounds.items()]
    pyarrow.parquet.write_table(pyarrow.table({"id": list(sounds), "audio": embedded}), table)
    files = {f"folder/{name}": data for name, data in sounds.items()}
    files |= {
        "all.tar": archive.getvalue(),
        "all.parquet": table.getvalue(),
        "folder/a/empty.wav": b"",
    }
    for name, data in files.items():
        s3.put(name, data)
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data)

    for source in ["folder", "all.tar", "all.parquet"]:
        far, near = tmp_path / f"far-{source}", tmp_path / f"near-{source}"
        report = s3.json("build", s3.url(source), far, "--sql", WAVE)
        assert (report["rows"], report["rejected"]) == (4, source == "folder")
        s3.run("build", tmp_path / source, near, "--sql", WAVE)
        assert s3.values(far, "wave") == s3.values(near, "wave")


@pytest.mark.parametrize("on_cluster", [False, True])
def test_a_build_fetches_each_new_file_once(s3, binary, tmp_path, on_cluster):
    def build(dataset, names, *options, **variables):
        """The rows computed, and the bytes that came from the bucket."""
        rows = [{"id": name, "audio_filepath": s3.url(f"audio/{name}")} for name in names]
        (tmp_path / "m.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        before = s3.relay.received
        arguments = ["build", tmp_path / "m.jsonl", dataset, "--sql", LEVEL, "--json", *options]
        report = json.loads(s3.run(*arguments, variables=variables).stdout)
        return report["computed"], s3.relay.received - before

    sounds = {f"{n}.wav": wav(noise(n, 3 + 2 * n)) for n in range(8)}
    sounds["moved.wav"] = sounds["0.wav"]
    for name, data in sounds.items():
        s3.put(f"audio/{name}", data)
    names, dataset = list(sounds), tmp_path / "data.lance"
    with contextlib.ExitStack() as stack:
        options = []
        if on_cluster:
            options = ["--cluster", stack.enter_context(cluster(s3, binary, s3.url(""), tmp_path))]
        for listed, new in [(names[:4], names[:4]), (names[1:], names[4:])]:
            computed, received = build(dataset, listed, *options)
            assert computed == 4
            assert 1 < received / sum(len(sounds[name]) for name in new) < 1.05

    # Without room for copies, files are fetched again, and give the same values.
    _, received = build(tmp_path / "again.lance", names[1:], TMPDIR=str(tmp_path / "missing"))
    assert received > 1.9 * sum(len(sounds[name]) for name in names[1:])
    levels = [
        s3.run("sql", each, "SELECT * FROM clips").stdout for each in tmp_path.glob("*.lance")
    ]
    assert levels[0] == levels[1]


def test_segments_and_embedded_recordings_of_a_new_file_take_one_fetch(s3, tmp_path):
    long, table = wav(noise(0, 160)), io.BytesIO()
    s3.put("long.wav", long)
    rows = [{"audio_filepath": s3.url("long.wav"), "offset": n, "duration": 1} for n in range(160)]
    (tmp_path / "m.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    embedded = [{"bytes": wav(noise(n, 10)), "path": f"{n}.wav"} for n in range(16)]
    pyarrow.parquet.write_table(pyarrow.table({"audio": embedded}), table, row_group_size=2)
    s3.put("all.parquet", table.getvalue())

    def received(source, dataset):
        before = s3.relay.received
        assert s3.json("build", source, dataset, "--sql", LEVEL)["rejected"] == 0
        return s3.relay.received - before

    for source, size in [(tmp_path / "m.jsonl", len(long)), (s3.url("all.parquet"), table.tell())]:
        # A build with nothing to do reads only what it takes to list the rows.
        first, second = (received(source, tmp_path / str(size)) for _ in range(2))
        assert (first - second) / size == pytest.approx(1, abs=0.05)


def test_segments_and_crops_fetch_only_their_bytes(s3, feed, tmp_path):
    long = wav(noise(0, 400))
    s3.put("long.wav", long)
    query = "SELECT rms_db(decode_audio(segment(audio, 300, 1))) AS level FROM manifest"
    before = s3.relay.received
    level = json.loads(s3.run("sql", s3.url("long.wav"), query, "--format", "jsonl").stdout)[
        "level"
    ]
    assert level == pytest.approx(
        20 * np.log10(noise(0, 400)[300 * 16_000 : 301 * 16_000].std()), abs=0.01
    )
    assert s3.relay.received - before < len(long) / 5

    # Its one pack is large enough to go up in parts.
    stored = s3.json("build", s3.url("long.wav"), s3.url("long.lance"), "--sql", WAVE)["bytes"]
    (tmp_path / "long.wav").write_bytes(long)
    s3.run("build", tmp_path / "long.wav", tmp_path / "long.lance", "--sql", WAVE)
    before, crop = s3.relay.received, "SELECT crop(wave, 1000) AS x FROM clips"
    assert feed(s3.url("long.lance"), crop) == feed(tmp_path / "long.lance", crop)
    assert s3.relay.received - before < stored / 50


def test_a_feed_makes_large_reads_and_each_rank_fetches_its_share(s3, feed, tmp_path):
    (tmp_path / "long.wav").write_bytes(wav(noise(0, 30)))
    segment = {"audio_filepath": "long.wav", "duration": 0.05}
    starts = np.random.default_rng(0).permutation(6000) / 250
    lines = [json.dumps(segment | {"id": str(at), "offset": at}) + "\n" for at in starts]
    (tmp_path / "shuffled.jsonl").write_text("".join(lines))
    far, near = s3.url("segments.lance"), tmp_path / "segments.lance"
    stored = s3.json("build", tmp_path / "shuffled.jsonl", near, "--sql", WAVE)["bytes"]
    for file in filter(Path.is_file, near.rglob("*")):
        s3.put(f"segments.lance/{file.relative_to(near)}", file.read_bytes())

    query = "SELECT wave AS x FROM clips"
    for options, most_reads, share in [
        ({"batch_size": 50}, 60, 1),
        ({"batch_size": 50, "shuffle": False}, 60, 1),
        ({"batch_size": 50, "rank": 5, "world_size": 8}, 80, 1 / 8),
        ({"batch_size": None, "batch_seconds": 2, "rank": 2, "world_size": 8}, 80, 1 / 8),
    ]:
        reads, received = s3.relay.reads, s3.relay.received
        assert feed(far, query, large_reads=None, **options) == feed(near, query, **options)
        assert s3.relay.reads - reads < most_reads, options
        # Every rank reads the table of rows too.
        table = sum(each.size for each in s3.objects("segments.lance/data"))
        assert s3.relay.received - received - table < 1.5 * share * stored, options


@pytest.mark.parametrize("encoding", ["i16", "flac"])
def test_crops_are_checked_and_a_damaged_cache_is_dropped(s3, feed, tmp_path, encoding):
    # The last clip's index is too large to be fetched whole.
    for n, seconds in enumerate([0.1, 8, 8, 600]):
        s3.put(f"audio/{n}.wav", wav(noise(n, seconds)))
    recipe = f"SELECT id, quantize(decode_audio(audio), '{encoding}') AS wave FROM manifest"
    far, near, cache = s3.url("waves.lance"), tmp_path / "waves.lance", tmp_path / "cache"
    stored = s3.json("build", s3.url("audio"), far, "--sql", recipe)["bytes"]
    s3.run("build", s3.url("audio"), near, "--sql", recipe.replace(encoding, "f32"))
    s3.run("verify", far)
    before, crop = s3.relay.received, "SELECT crop(wave, 1000) AS x FROM clips"
    expected = feed(near, crop)
    assert feed(far, crop) == expected
    assert s3.relay.received - before < stored / 25

    one = f"{crop} WHERE id = '1.wav'"
    assert feed(far, one, cache_dir=str(cache)) == feed(near, one)
    for file in filter(Path.is_file, cache.rglob("*")):
        file.write_bytes(bytes(file.stat().st_size))
    # A second thread could meet the damage first, for the next epoch, and drop it unseen.
    with pytest.raises(AssertionError, match=r"row 1\.wav: .* checksum"):
        feed(far, one, cache_dir=str(cache), threads=1)
    assert feed(far, one, cache_dir=str(cache)) == feed(near, one)


def test_a_feed_s_cache_saves_fetching_and_keeps_its_bound(s3, feed, tmp_path):
    for n in range(16):
        s3.put(f"audio/{n}.wav", wav(noise(n, 8)))
    dataset, query = s3.url("waves.lance"), "SELECT wave AS x FROM clips"
    stored = s3.json("build", s3.url("audio"), dataset, "--sql", WAVE)["bytes"]
    expected, cache = feed(dataset, query), tmp_path / "cache"

    assert feed(dataset, query, cache_dir=str(cache)) == expected
    before = s3.relay.received
    assert feed(dataset, query, cache_dir=str(cache)) == expected
    assert s3.relay.received - before < stored / 20

    assert feed(dataset, query, cache_dir=str(cache), cache_bytes=2 << 20) == expected
    assert 0 < sum(file.stat().st_size for file in cache.rglob("*") if file.is_file()) <= 2 << 20


def test_a_store_that_goes_away_fails_the_build_and_makes_no_rejects(s3, clips, manifest, tmp_path):
    build = ["build", s3.put_corpus(clips), tmp_path / "far.lance", "--sql", MEL, "--threads", "1"]
    s3.relay.budget = s3.relay.received + sum(each.size for each in s3.objects("audio"))
    impatient = {"OBJECT_STORE_CLIENT_MAX_RETRIES": "1"}
    failed = s3.run(*build, "--max-rejects", "100%", variables=impatient, check=False)
    assert failed.returncode == 1
    assert "once the store answers" in failed.stderr

    s3.relay.budget = float("inf")
    report = s3.json(*build)
    assert (report["version"], report["rejected"]) == (1, 0)
    assert 0 < report["reused"] < len(clips)
    s3.run("build", manifest, tmp_path / "near.lance", "--sql", MEL)
    assert s3.values(tmp_path / "far.lance", "mel") == s3.values(tmp_path / "near.lance", "mel")


def test_an_outage_fails_no_other_job_of_the_process(s3, manifest, tmp_path):
    s3.relay.budget = 0
    arguments = [s3.url("speech.lance"), manifest, tmp_path / "near.lance", MEL]
    printed = subprocess.check_output(
        [sys.executable, "-c", BUILDS_BESIDE_OUTAGES, *arguments],
        env=s3.environment | {"OBJECT_STORE_CLIENT_MAX_RETRIES": "0"},
        text=True,
        timeout=120,
    )
    assert printed == "0 True\n"


def test_rival_writers_each_keep_their_commit(s3, clips):
    source, dataset = s3.put_corpus(clips[:6]), s3.url("speech.lance")
    recipes = {
        f"c{n}": f"SELECT id, crop(decode_audio(audio), {n}) AS c{n} FROM manifest"
        for n in (1, 2, 3)
    }
    with ThreadPoolExecutor() as pool:
        reports = list(
            pool.map(lambda sql: s3.json("build", source, dataset, "--sql", sql), recipes.values())
        )
    assert sorted(report["version"] for report in reports) == [1, 2, 3]
    for column, report in zip(recipes, reports, strict=True):
        query = f"SELECT sum(frames({column})) AS frames FROM clips"
        found = s3.run("sql", dataset, query, "--at", report["version"], "--format", "jsonl")
        assert json.loads(found.stdout)["frames"] == 6 * int(column[1])


def test_gc_spares_the_version_that_a_feed_has_open(s3, clips):
    dataset = s3.url("speech.lance")
    s3.run("build", s3.put_corpus(clips[:4]), dataset, "--sql", WAVE)
    program = [sys.executable, "-c", PAUSED_FEED, dataset]
    with subprocess.Popen(
        program, env=s3.environment, stdin=PIPE, stdout=PIPE, text=True
    ) as reader:
        assert reader.stdout.readline() == "open\n"
        s3.run("build", dataset, "--sql", MEL)
        assert s3.json("gc", dataset, "--keep", "1")["versions_in_use"] == [1]
        assert reader.communicate("\n")[0] == "4\n"
    assert s3.json("gc", dataset, "--keep", "1")["versions_removed"] == [1]


def test_job_arrays_and_workers_share_a_bucket(s3, clips, manifest, binary, tmp_path):
    source = s3.put_corpus(clips)
    s3.run("build", manifest, tmp_path / "local.lance", "--sql", MEL)
    expected = s3.values(tmp_path / "local.lance", "mel")

    build = ["build", source, s3.url("array.lance"), "--sql", MEL]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda share: s3.run(*build, "--shard", share), ["0/2", "1/2"]))
    assert s3.json(*build)["computed"] == 0
    assert s3.values(s3.url("array.lance"), "mel") == expected

    with cluster(s3, binary, s3.url("audio"), s3.url("cluster.lance")) as url:
        s3.run("build", source, s3.url("cluster.lance"), "--sql", MEL, "--cluster", url)
        refused = s3.run(
            "build", source, s3.url("cluster.lance2"), "--sql", MEL, "--cluster", url, check=False
        )
    assert s3.values(s3.url("cluster.lance"), "mel") == expected
    assert "cluster.lance2 is outside" in refused.stderr


def test_credentials_reach_no_dataset_and_no_message(s3, clips, tmp_path):
    source, dataset = s3.put_corpus(clips[:2]), s3.url("speech.lance")
    said = [s3.run("build", source, dataset, "--sql", WAVE)]
    wrong = {"AWS_SECRET_ACCESS_KEY": seaweed.SECRET + "-wrong"}
    in_url = source.replace("s3://", f"s3://{seaweed.KEY}:{seaweed.SECRET}@")
    (tmp_path / "keys.csv").write_text(f"path\n{in_url}.wav\n")
    signed = f"https://store.example/a.wav?X-Amz-Signature={seaweed.KEY}"
    (tmp_path / "signed.csv").write_text(f"path\n{signed}\n")
    (tmp_path / "other.csv").write_text(f"path,other\n{s3.url('audio/clip00.wav')},{in_url}\n")
    for arguments, variables, advice in [
        (["stats", tmp_path / "signed.csv"], {}, "s3://BUCKET/KEY"),
        (
            ["sql", tmp_path / "other.csv", "SELECT decode_audio(other) FROM manifest"],
            {},
            "s3://BUCKET/KEY",
        ),
        (
            ["sql", tmp_path / "other.csv", "SELECT sum(duration) FROM manifest"],
            wrong,
            "access is denied",
        ),
        (["build", dataset], wrong, "AWS_SECRET_ACCESS_KEY"),
        (["sql", source, "SELECT 1"], wrong, "AWS_SECRET_ACCESS_KEY"),
        (["build", in_url, tmp_path / "a.lance", "--sql", WAVE], {}, "s3://BUCKET/KEY"),
        (["build", source, in_url, "--sql", WAVE], {}, "s3://BUCKET/KEY"),
        (
            ["build", tmp_path / "keys.csv", tmp_path / "a.lance", "--sql", WAVE],
            {},
            "s3://BUCKET/KEY",
        ),
        (["stats", in_url], {}, "s3://BUCKET/KEY"),
    ]:
        said.append(s3.run(*arguments, variables=variables, check=False))
        assert said[-1].returncode != 0
        assert advice in said[-1].stderr

    texts = [(done.stdout + done.stderr).encode() for done in said]
    texts += [s3.client.open_input_stream(each.path).read() for each in s3.objects("speech.lance")]
    assert not any(
        secret.encode() in text for text in texts for secret in (seaweed.KEY, seaweed.SECRET)
    )


def test_a_prefix_that_holds_something_else_is_left_alone(s3, clips):
    source = s3.put_corpus(clips[:1])
    for dataset, problem in [
        (s3.url("audio"), "something other than"),
        ("gs://store/a", "only s3://"),
    ]:
        assert problem in s3.run("build", source, dataset, "--sql", WAVE, check=False).stderr
    assert len(s3.objects("audio")) == 1
    assert "local disk" in s3.run("report", source, "-o", s3.url("a.html"), check=False).stderr
