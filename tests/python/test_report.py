"""The report of a corpus with planted faults: its figures, and its page in a real browser."""

import base64
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

RATE = 16_000
MARKUP = "<img src=x onerror=alert(1)></td><script>alert(2)</script>{{ 7 * 7 }}"
WAVES = "SELECT * EXCEPT (audio), decode_audio(audio) AS wave FROM manifest"
MELS = "SELECT * EXCEPT (audio), log_mel(mono(decode_audio(audio))) AS mel FROM manifest"
FEED = "SELECT gain(wave, -20) AS quiet, log_mel(wave) AS mel, text FROM clips WHERE id = 'tone'"


def hiss(seed, seconds=1.0, rate=RATE, channels=1):
    return np.random.default_rng(seed).uniform(-0.2, 0.2, (int(seconds * rate), channels))


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Eleven readable clips, of 18 s in all, and three that cannot be read."""
    folder = tmp_path_factory.mktemp("faults")
    tone = 0.5 * np.sin(2 * np.pi * 2000 * np.arange(RATE) / RATE)
    clips = [
        ("tone", tone, RATE, "ann", "train", "a tone"),
        ("long", hiss(1, 8), RATE, "ann", "train", "a long one"),
        ("stereo", hiss(2, 1, 44_100, 2), 44_100, "ann", "train", "two channels"),
        ("zeros", np.zeros(RATE), RATE, "bob", "train", "nothing"),
        ("faint", hiss(3) / 1000, RATE, "bob", "train", "next to nothing"),
        ("loud", np.clip(hiss(4) * 10, -1, 1), RATE, "bob", "test", "too loud"),
        ("original", hiss(5), RATE, "cat", "train", "once"),
        ("copy", hiss(5), RATE, "dan", "test", "twice"),
        ("book", hiss(6), RATE, "dan", "test", "word " * 2000),
        (MARKUP, hiss(7), RATE, MARKUP, "train", MARKUP + "\x1b[2J"),
        ("other", hiss(8), RATE, MARKUP, MARKUP, "hello"),
    ]
    rows = []
    for number, (name, samples, rate, speaker, split, text) in enumerate(clips):
        soundfile.write(folder / f"{number}.wav", samples, rate, "PCM_16")
        labels = {"speaker": speaker, "split": split, "text": text, "label": number % 2}
        rows.append({"id": name, "audio_filepath": f"{number}.wav", **labels})
    (folder / "empty.wav").touch()
    rows += [{"id": name, "audio_filepath": f"{name}.wav"} for name in ["gone", "<b>", "empty"]]
    (folder / "m.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder / "m.jsonl"


@pytest.fixture(scope="module")
def targets(command, source):
    """The corpus as a source, as waveforms, and as features alone."""
    built = {name: source.with_name(f"{name}.lance") for name in ["waves", "mels"]}
    command("build", source, built["waves"], "--sql", f"-- {MARKUP}\n{WAVES}")
    command("build", source, built["mels"], "--sql", MELS)
    return {"source": source, **built}


@pytest.fixture
def report(command, tmp_path):
    """Writes `report.html` in the test's folder, and gives its figures."""

    def make(*arguments):
        done = command("report", *arguments, "--json", cwd=tmp_path)
        return json.loads(done.stdout)["figures"]

    return make


@pytest.fixture
def open_report(browser, tmp_path):
    """Opens `report.html`. The test fails if the page logs, asks or fetches anything."""
    url, events = (tmp_path / "report.html").as_uri(), []
    page = browser.new_page()
    page.set_default_timeout(300_000)
    for kind in ["console", "pageerror", "dialog", "requestfailed"]:
        page.on(kind, lambda event: events.append(event))
    page.on("request", lambda sent: sent.url.startswith((url, "data:")) or events.append(sent))
    yield lambda: page.goto(url) and page
    page.close()
    assert events == []


def listed(found, column="id"):
    return [row[column] for row in found["first"]]


def sound_of(player):
    return soundfile.read(io.BytesIO(base64.b64decode(player.get_attribute("src").split(",")[1])))


def brightness(image):
    """The picture as the browser decoded it, `[rows, columns]`."""
    script = """image => {
        const [width, height] = [image.naturalWidth, image.naturalHeight];
        const canvas = new OffscreenCanvas(width, height).getContext("2d");
        canvas.drawImage(image, 0, 0);
        const {data} = canvas.getImageData(0, 0, width, height);
        return [width, JSON.stringify(Array.from(data))];
    }"""
    width, pixels = image.evaluate(script)
    return np.reshape(json.loads(pixels), (-1, width, 4))[..., :3].mean(axis=2)


@pytest.mark.parametrize("kind", ["source", "waves", "mels"])
def test_the_planted_faults_are_found(report, targets, kind):
    figures = report(targets[kind])
    assert listed(figures["silent"]) == ["zeros", "faint"]
    assert listed(figures["clipped"]) == ["loud"]
    assert figures["clipped"]["first"][0]["clipped_fraction"] == pytest.approx(0.5, abs=0.02)
    assert listed(figures["wordy"]) == ["book", MARKUP]
    assert figures["duplicates"]["first"] == [
        {"clips": 2, "crosses_splits": True, "id": "copy", "split": "test"}
        | {"other_id": "original", "other_split": "train"}
    ]
    assert listed(figures["shared_speakers"], "speaker") == ["bob", MARKUP]

    failed = figures["unreadable" if kind == "source" else "rejects"]
    assert listed(failed, "clips") == [2, 1]
    assert "does not exist" in failed["first"][0]["reason"]
    assert "is empty" in failed["first"][1]["reason"]


@pytest.mark.parametrize("kind", ["source", "waves"])
def test_hours_and_formats_add_up(report, targets, kind):
    figures = report(targets[kind], "--by", "length(id) > 4", "--where", "speaker IS NOT NULL")
    seconds = {(row["kind"], row["name"]): row["hours"] * 3600 for row in figures["hours"]}
    speakers = {"ann": 10, "bob": 3, "cat": 1, "dan": 2, MARKUP: 2}
    assert seconds == pytest.approx(
        {("speaker", name): value for name, value in speakers.items()}
        | {("split", "train"): 14, ("split", "test"): 3, ("split", MARKUP): 1}
        | {("label", "0"): 6, ("label", "1"): 12, ("key", "true"): 6, ("key", "false"): 12}
    )
    formats = figures["source_formats" if kind == "source" else "formats"]
    assert [(row["rate"], row["channels"], row["clips"]) for row in formats] == [
        (16_000, 1, 10),
        (44_100, 2, 1),
    ]
    assert figures["unreadable"]["count"] == 0


@pytest.mark.parametrize("kind", ["source", "waves", "mels"])
def test_the_page_draws_and_plays_offline(report, open_report, targets, kind):
    report(targets[kind], "--samples", 20)
    page = open_report()
    widths = page.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth)")
    assert len(widths) == (11 * 2 if kind == "mels" else 11) + 5
    assert min(widths) > 50

    page.wait_for_function("() => [...document.querySelectorAll('audio')].every(a => a.readyState)")
    lengths = page.eval_on_selector_all("#samples audio", "all => all.map(a => a.duration)")
    assert sorted(lengths) == pytest.approx([1] * 10 + [5], abs=0.01)

    for width in [1280, 360]:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_markup_stays_text(report, open_report, targets):
    report(targets["waves"], "--samples", 20, "--feed", f"SELECT *, '{MARKUP}' AS x FROM clips")
    page = open_report()
    assert page.locator("script, [onerror], img:not([src^='data:'])").count() == 0
    for part in ["by-speaker", "by-split", "samples", "feed", "shared-speakers", "recipe"]:
        assert MARKUP in page.locator(f"#{part}").text_content(), part
    assert MARKUP + r"\u{1b}[2J" in page.locator("#too-much-text").text_content()
    assert "<b>.wav" in page.locator("#rejects").text_content()


def test_a_feed_is_shown_and_heard_before_and_after(report, open_report, targets, source):
    report(targets["waves"], "--feed", FEED)
    page = open_report()
    (before, rate), (after, _) = map(sound_of, page.locator("#feed audio").all())
    assert rate == RATE
    np.testing.assert_array_equal(before, soundfile.read(source.with_name("0.wav"))[0])
    np.testing.assert_allclose(after, before / 10, atol=1 / 32768)

    loud, quiet, mel = map(brightness, page.locator("#feed img").all())
    # 2 kHz is a quarter of the way up to 8 kHz, and band 42 of 80 on HTK's scale.
    assert quiet.mean(axis=1).argmax() / len(quiet) == pytest.approx(3 / 4, abs=0.02)
    assert 79 - mel.mean(axis=1).argmax() == pytest.approx(42, abs=1)
    assert quiet.sum() < loud.sum()


def test_a_recipes_feed_is_shown(command, report, open_report, manifest, tmp_path):
    command("build", manifest, tmp_path / "d.lance", "--recipe", "deep-speaker")
    report("d.lance", "--recipe", "deep-speaker")
    assert open_report().locator("#feed figure", has_text="160×64").count() == 4


def test_the_history_marks_the_version_shown(command, report, open_report, source, tmp_path):
    for recipe in [WAVES, WAVES + " WHERE id <> 'long'"]:
        command("build", source, tmp_path / "d.lance", "--sql", recipe)
    assert report("d.lance", "--at", 1)["clips"] == 11
    page = open_report()
    assert page.locator("#recipe pre").text_content() == WAVES
    assert page.locator("#history td:first-child").all_inner_texts() == ["2", "1"]
    assert page.locator("#history .current td:first-child").inner_text() == "1"
    for width in [1280, 730, 360]:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.locator("#history .card").evaluate("e => e.scrollWidth == e.clientWidth")


def test_the_page_does_not_grow_with_the_rows(report, open_report, source, tmp_path):
    sizes = []
    for count in [300, 30_000]:
        rows = [f"{source.with_name('1.wav')},{n / 10_000},0.25,s{n}\n" for n in range(count)]
        (tmp_path / "m.csv").write_text("path,start,duration,speaker\n" + "".join(rows))
        figures = report("m.csv", "--inspect", 50)
        assert (figures["clips"], figures["inspected"]) == (count, 50)
        sizes.append((tmp_path / "report.html").stat().st_size)
    assert sizes[1] < 1.02 * sizes[0]
    text = open_report().locator("#overview").inner_text()
    assert "in a sample of 50 clips" in text
    assert "29,988 more" in text


def test_what_was_not_checked_is_not_called_clean(command, source, tmp_path):
    moved = Path(shutil.copytree(source.parent, tmp_path / "corpus"))
    command("build", moved / source.name, tmp_path / "d.lance", "--sql", MELS)
    shutil.rmtree(moved)
    done = command("report", "d.lance", "--json", cwd=tmp_path)
    figures = json.loads(done.stdout)["figures"]
    assert (figures["silent"], figures["clipped"], figures["inspected"]) == (None, None, 0)
    assert figures["duplicates"]["count"] == 1
    assert "m.jsonl is gone" in done.stderr
    assert "m.jsonl is gone" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("options", [["--where", "false"], ["--where", "id = 'gone'"]], ids=str)
def test_rows_without_sound_still_make_a_page(report, open_report, source, options):
    assert report(source, *options)["histogram"] == []
    assert "not checked" in open_report().locator(".checks").inner_text()


def test_only_a_report_is_replaced(command, targets, tmp_path):
    page = tmp_path / "page.html"
    options = [targets["waves"], "--samples", 1, "-o", page]
    page.write_text("my notes")
    assert "--overwrite" in command("report", *options, check=False).stderr
    assert page.read_text() == "my notes"

    command("report", *options, "--overwrite")
    first = page.read_text()
    command("report", *options)
    assert page.read_text() == first


@pytest.mark.parametrize(
    ("feed", "phrase"),
    [
        ("SELECT wav FROM clips", "did you mean `wave`?"),
        ("SELECT wave FROM clips WHERE false", "selects no rows"),
        ("SELECT log_mel(log_mel(wave)) FROM clips", "must be a waveform"),
    ],
)
def test_a_wrong_feed_is_an_error(command, targets, tmp_path, feed, phrase):
    done = command("report", targets["waves"], "--feed", feed, cwd=tmp_path, check=False)
    assert (done.returncode, phrase in done.stderr) == (1, True), done.stderr
    assert list(tmp_path.iterdir()) == []
