//! Kills, full disks and rival builds cost neither a version nor finished work.

use std::fs;
use std::process::{Child, Command};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use serde_json::json;

use super::{MEL, WAVE};
use crate::support::{Corpus, Dump, MANIFEST, Run};

/// Dear enough that a build of a few minutes of sound can be caught in the middle.
const SLOW: &str = "SELECT id, log_mel(decode_audio(audio), n_fft => 4096, hop => 16, n_mels => 2) AS mel FROM manifest";

fn receipts(corpus: &Corpus) -> usize {
    let files = fs::read_dir(corpus.scratch.path("data.lance/_wavefeed/receipts"))
        .into_iter()
        .flatten()
        .flatten();
    files
        .filter(|file| file.path().extension().is_some_and(|extension| extension != "partial"))
        .count()
}

/// A dataset at version 1, and a second build of it that has left its first receipt.
fn build_under_way() -> (Corpus, Child) {
    let corpus = Corpus::of_lengths([32_000; 60]);
    corpus.scratch.set_part_rows(Some(16));
    corpus.build(MEL);
    let build = start_slow_build(&corpus);
    (corpus, build)
}

fn start_slow_build(corpus: &Corpus) -> Child {
    let mut build = corpus
        .scratch
        .command(&["build", "data.lance", "--sql", SLOW, "--threads", "1"])
        .spawn()
        .unwrap();
    while receipts(corpus) == 0 {
        assert!(build.try_wait().unwrap().is_none(), "the build ended without a receipt");
        std::thread::sleep(Duration::from_millis(2));
    }
    build
}

#[track_caller]
fn assert_resumes(corpus: &Corpus) {
    assert_eq!(corpus.scratch.run(&["verify", "data.lance", "--json"]).json()["version"], 1);
    let reused = corpus.build(SLOW)["reused"].as_u64().unwrap();
    assert!((1..60).contains(&reused), "{reused} rows were reused");
    corpus.scratch.build(&[MANIFEST, "fresh.lance", "--sql", SLOW]);
    assert!(corpus.scratch.dump("data.lance", None) == corpus.scratch.dump("fresh.lance", None));
}

#[test]
fn finished_work_outlives_a_kill_and_a_gc() {
    let (corpus, mut build) = build_under_way();
    build.kill().unwrap();
    build.wait().unwrap();
    corpus.scratch.run(&["gc", "data.lance"]).ok();
    assert_resumes(&corpus);
}

#[test]
fn ctrl_c_stops_a_build_and_says_how_to_go_on() {
    let (corpus, build) = build_under_way();
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -INT {}", build.id())])
            .status()
            .unwrap()
            .success()
    );
    let run = Run::from(build.wait_with_output().unwrap());
    assert!(run.code == Some(130) && run.stderr.contains("run the same command again"), "{run:?}");
    assert_resumes(&corpus);
}

#[test]
fn a_file_that_changes_under_a_build_is_not_stored_under_its_old_key() {
    let corpus = Corpus::of_lengths([32_000; 60]);
    // Once the files have settled their hashes are kept, and the next build trusts them from its start.
    std::thread::sleep(Duration::from_millis(2100));
    corpus.build(MEL);
    let build = start_slow_build(&corpus);
    corpus.record("c59", 1000, 32_000);
    Run::from(build.wait_with_output().unwrap()).fails_with(&["c59.wav changed", "again"]);
    corpus.record("c59", 59, 32_000);
    assert_resumes(&corpus);
}

#[test]
fn a_second_build_waits_for_the_first() {
    let (corpus, first) = build_under_way();
    let second = corpus.build(SLOW);
    Run::from(first.wait_with_output().unwrap()).ok();
    assert_eq!((&second["computed"], &second["version"]), (&json!(0), &json!(2)));
}

#[test]
fn rival_first_builds_each_commit_their_own_rows() {
    let corpus = Corpus::new(8);
    let rivals = [MEL, WAVE].map(|recipe| {
        corpus
            .scratch
            .command(&["build", MANIFEST, "data.lance", "--sql", recipe, "--json"])
            .spawn()
            .unwrap()
    });
    for (rival, recipe) in rivals.into_iter().zip([MEL, WAVE]) {
        let version = Run::from(rival.wait_with_output().unwrap()).json()["version"].as_u64();
        corpus.scratch.build(&[MANIFEST, "fresh.lance", "--sql", recipe]);
        assert!(
            corpus.scratch.dump("data.lance", version) == corpus.scratch.dump("fresh.lance", None)
        );
    }
}

/// Runs a script in the corpus's folder, with the command as `$0` and the recipe as `$1`.
fn in_shell(corpus: &Corpus, script: &str, recipe: &str) -> Run {
    let mut shell = Command::new("sh");
    shell
        .args(["-c", script, env!("CARGO_BIN_EXE_wavefeed"), recipe])
        .envs(corpus.scratch.environment())
        .current_dir(corpus.scratch.path(""));
    shell.output().unwrap().into()
}

/// A limit on the size of a file fails writes as a full disk does, and needs no privilege.
#[test]
fn a_disk_that_refuses_writes_loses_nothing() {
    let mut corpus = Corpus::of_lengths([8000; 8]);
    corpus.scratch.set_part_rows(Some(4));
    corpus.build(MEL);
    let before = corpus.scratch.dump("data.lance", None);
    let mut rng = StdRng::seed_from_u64(0);
    for row in &mut corpus.rows {
        row["text"] = json!((0..200_000).map(|_| rng.random_range('a'..='z')).collect::<String>());
    }
    corpus.save();
    let recipe = "SELECT id, text, decode_audio(audio) AS wave FROM manifest";

    // The limits stop a temporary file, a pack and the table.
    for (part_rows, blocks, place) in
        [(Some(4), 16, "set TMPDIR"), (None, 16, "data.lance"), (None, 600, "data.lance")]
    {
        corpus.scratch.set_part_rows(part_rows);
        let script =
            format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" build data.lance --sql \"$1\"");
        in_shell(&corpus, &script, recipe).fails_with(&[place]);
        assert!(corpus.scratch.dump("data.lance", None) == before);
    }
    corpus.scratch.set_part_rows(Some(4));
    let report = corpus.build(recipe);
    assert_eq!((&report["computed"], &report["version"]), (&json!(0), &json!(2)));
}

#[test]
fn a_disk_that_fills_between_two_fragments_loses_nothing() {
    let mut corpus = Corpus::of_lengths([400; 200]);
    corpus.scratch.set_part_rows(Some(512));
    corpus.build(MEL);
    let before = corpus.scratch.dump("data.lance", None);
    let data = corpus.scratch.path("data.lance/data");
    let data_files = || fs::read_dir(&data).unwrap().count();
    let old_files = data_files();

    // Every fragment changes, and only the last is too large for the limit.
    let mut rng = StdRng::seed_from_u64(0);
    for (row, letters) in corpus.rows.iter_mut().zip([100; 199].into_iter().chain([80_000])) {
        row["text"] = json!((0..letters).map(|_| rng.random_range('!'..='~')).collect::<String>());
    }
    corpus.save();
    // Fragments are written side by side, so in one try the last may fail before any other ends.
    for _ in 0..3 {
        let script = "trap '' XFSZ; ulimit -f 100; exec \"$0\" build data.lance --sql \"$1\"";
        in_shell(&corpus, script, MEL).fails_with(&["data.lance", "File too large"]);
        assert!(corpus.scratch.dump("data.lance", None) == before);
    }
    assert!(data_files() > old_files);

    let report = corpus.build(MEL);
    assert_eq!((&report["computed"], &report["version"]), (&json!(0), &json!(2)));
    corpus.scratch.run(&["gc", "data.lance", "--keep", "1"]).ok();
    corpus.scratch.build(&[MANIFEST, "fresh.lance", "--sql", MEL]);
    assert!(corpus.scratch.dump("data.lance", None) == corpus.scratch.dump("fresh.lance", None));
    let fresh_files = fs::read_dir(corpus.scratch.path("fresh.lance/data")).unwrap().count();
    assert_eq!(data_files(), fresh_files);
}

#[test]
fn a_disk_that_fills_within_a_long_recording_stops_the_build() {
    let corpus = Corpus::of_lengths([3_000_000]);
    // In units of 512 bytes: at once, at the end of a page, within one, in the very last, and in
    // the index.
    for limit in [1, 10_000, 10_001, 23_437, 23_460] {
        let script = format!(
            "trap '' XFSZ; ulimit -f {limit}; exec \"$0\" build {MANIFEST} data.lance --sql \"$1\""
        );
        in_shell(&corpus, &script, WAVE).fails_with(&["_blobs", "File too large"]);
        assert!(corpus.packs().is_empty(), "{limit}");
    }
    assert_eq!(corpus.build(WAVE)["bytes_written"], crate::support::with_index(12_000_000));
}

/// Builds twelve segments, whose files stay open, under `ulimit LIMIT`.
fn build_with_descriptors(limit: &str) -> Run {
    // These are short enough to share one shard.
    let mut corpus = Corpus::of_lengths([320; 12]);
    corpus.rows.iter_mut().for_each(|row| row["offset"] = json!(0.01));
    corpus.save();
    // With no pack to open, a recording is the first to lack a descriptor.
    let recipe = "SELECT id, peak(decode_audio(audio)) AS x FROM manifest";
    let options = "--threads 1 --max-rejects 100% --json";
    let script =
        format!("ulimit {limit}; exec \"$0\" build {MANIFEST} data.lance --sql \"$1\" {options}");
    in_shell(&corpus, &script, recipe)
}

#[test]
fn running_out_of_descriptors_rejects_no_row() {
    for run in (8..32).rev().map(|limit| build_with_descriptors(&format!("-n {limit}"))) {
        if run.code != Some(0) {
            return run.fails_with(&[".wav", "Too many open files", "ulimit -n"]);
        }
        assert_eq!(run.json()["rejected"], 0);
    }
    panic!("no limit was low enough");
}

#[test]
fn a_low_soft_limit_on_descriptors_does_not_stop_a_build() {
    assert_eq!(build_with_descriptors("-S -n 8").json()["rows"], 12);
}

#[test]
fn an_empty_newest_manifest_from_a_power_cut_is_passed_over() {
    let corpus = Corpus::new(2);
    corpus.build(MEL);
    corpus.scratch.write(&format!("data.lance/_versions/{:020}.manifest", u64::MAX - 2), "");
    assert_eq!(corpus.open().version(), 1);
    assert_eq!(corpus.build(WAVE)["version"], 2);
}

#[derive(Default)]
struct Recipe {
    mels: usize,
    with_level: bool,
    least_n: usize,
    seed: u64,
}

impl Recipe {
    fn args(&self, dataset: &str) -> Vec<String> {
        let level = if self.with_level { "rms_db(x) AS level," } else { "" };
        let sql = format!(
            "SELECT id, text, {level} quantize(log_mel(x, n_mels => {}), 'u8') AS mel, white_noise(crop(x, 800), uniform(-50, -30)) AS noisy
             FROM (SELECT *, decode_audio(audio) AS x FROM manifest) WHERE n >= {}",
            4 + self.mels,
            self.least_n
        );
        [
            "build",
            MANIFEST,
            dataset,
            "--sql",
            &sql,
            "--seed",
            &self.seed.to_string(),
            "--allow-shrink",
            "--json",
        ]
        .map(String::from)
        .into()
    }
}

fn edit(corpus: &mut Corpus, recipe: &mut Recipe, step: usize, rng: &mut StdRng) {
    let row = rng.random_range(0..corpus.rows.len());
    match rng.random_range(0..9) {
        0 => corpus.rows[row]["text"] = json!(format!("edit {step}")),
        1 => corpus.record(
            corpus.rows[row]["id"].as_str().unwrap(),
            rng.random(),
            rng.random_range(500..4000),
        ),
        2 => corpus.add(100 + step, 3000),
        3 => drop(corpus.rows.remove(row)),
        4 => corpus.rows.shuffle(rng),
        5 => recipe.mels = rng.random_range(0..3),
        6 => recipe.with_level ^= true,
        7 => recipe.least_n = rng.random_range(0..4),
        _ => recipe.seed = rng.random_range(0..3),
    }
    corpus.save();
}

#[test]
fn after_any_edits_and_kills_a_dataset_equals_a_fresh_build() {
    let (mut corpus, mut recipe, mut rng) =
        (Corpus::new(24), Recipe::default(), StdRng::seed_from_u64(3));
    corpus.scratch.set_part_rows(Some(8));
    let mut versions: Vec<(u64, Dump)> = Vec::new();
    let mut usual_time = Duration::ZERO;
    for step in 0..12 {
        let fresh = format!("fresh{step}.lance");
        for (turn, is_killed) in [true, false].into_iter().enumerate() {
            edit(&mut corpus, &mut recipe, 2 * step + turn, &mut rng);
            let mut build =
                corpus.scratch.command(&[]).args(recipe.args("data.lance")).spawn().unwrap();
            if is_killed {
                std::thread::sleep(usual_time.mul_f64(rng.random_range(0.3..1.1)));
                build.kill().unwrap();
                build.wait().unwrap();
                continue;
            }
            let version =
                Run::from(build.wait_with_output().unwrap()).json()["version"].as_u64().unwrap();
            let started = std::time::Instant::now();
            Run::from(corpus.scratch.command(&[]).args(recipe.args(&fresh)).output().unwrap()).ok();
            usual_time = started.elapsed();
            versions.push((version, corpus.scratch.dump(&fresh, None)));
        }
        for (version, expected) in &versions {
            assert!(
                corpus.scratch.dump("data.lance", Some(*version)) == *expected,
                "version {version} after step {step}"
            );
        }
    }
}
