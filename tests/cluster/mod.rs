//! Builds by real schedulers, workers and job arrays, on loopback.

mod faults;
mod safety;
mod slices;
mod stages;

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Child;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{Corpus, MANIFEST, Run, Scratch, noise, wav};

/// It draws, picks another row's sound, branches, and computes a plain value.
const AUGMENTED: &str = "
    SELECT id, text, CAST(rms_db(x) AS FLOAT) AS level,
           quantize(log_mel(CASE WHEN chance(0.5) THEN gain(x, uniform(-6, 0)) ELSE x END), 'u8') AS mel,
           add_noise(crop(x, 1200), pick('manifest'), snr_db => uniform(5, 20)) AS noisy
    FROM (SELECT *, decode_audio(audio) AS x FROM manifest)";

/// Dear enough that a build can be caught in the middle.
const SLOW: &str = "SELECT id, log_mel(decode_audio(audio), n_fft => 4096, hop => 16, n_mels => 2) AS mel FROM manifest";

/// A process that is killed when this is dropped.
struct Process(Option<Child>);

impl Process {
    fn start(scratch: &Scratch, args: &[&str]) -> Self {
        Self(Some(scratch.command(args).spawn().unwrap()))
    }

    fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    /// Reads its stderr as far as a line with this phrase.
    #[track_caller]
    fn await_phrase(&mut self, phrase: &str) {
        let mut lines = BufReader::new(self.child().stderr.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains(phrase)), "it never said {phrase:?}");
    }

    fn finish(mut self) -> Run {
        self.0.take().unwrap().wait_with_output().unwrap().into()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

/// A scheduler on a port, or with 0 on a free one, and its URL.
fn scheduler(scratch: &Scratch, port: &str) -> (Process, String) {
    let mut process = Process::start(scratch, &["scheduler", "--port", port]);
    let url = BufReader::new(process.child().stdout.as_mut().unwrap()).lines().next();
    (process, url.unwrap().unwrap())
}

/// A worker that has joined, and may use the whole scratch folder.
fn worker(scratch: &Scratch, url: &str) -> Process {
    worker_allowed(scratch, url, &["."])
}

fn worker_allowed(scratch: &Scratch, url: &str, folders: &[&str]) -> Process {
    let args = [&["worker", "--scheduler", url, "--threads", "1", "--allow"], folders].concat();
    let mut process = Process::start(scratch, &args);
    process.await_phrase("working for");
    process
}

fn start_build(corpus: &Corpus, recipe: &str, url: &str) -> Process {
    let args = ["build", MANIFEST, "data.lance", "--sql", recipe, "--cluster", url, "--json"];
    Process::start(&corpus.scratch, &args)
}

fn await_receipt(corpus: &Corpus) {
    let (folder, started) = (corpus.scratch.path("data.lance/_wavefeed/receipts"), Instant::now());
    let is_whole = |file: fs::DirEntry| file.path().extension() != Some("partial".as_ref());
    while !fs::read_dir(&folder).into_iter().flatten().flatten().any(is_whole) {
        assert!(started.elapsed() < Duration::from_secs(120), "no shard was finished");
        std::thread::sleep(Duration::from_millis(2));
    }
}

#[track_caller]
fn assert_equals_local_build(corpus: &Corpus, recipe: &str) {
    corpus.scratch.build(&[MANIFEST, "local.lance", "--sql", recipe]);
    assert!(corpus.scratch.dump("data.lance", None) == corpus.scratch.dump("local.lance", None));
}

fn counts(report: &Value) -> [u64; 3] {
    ["computed", "reused", "rejected"].map(|key| report[key].as_u64().unwrap())
}

#[test]
fn a_cluster_builds_what_one_machine_does_and_reuses_as_much() {
    let mut corpus = Corpus::new(40);
    let (_scheduler, url) = scheduler(&corpus.scratch, "0");
    let _workers = [(); 2].map(|()| worker(&corpus.scratch, &url));
    let report = start_build(&corpus, AUGMENTED, &url).finish().json();
    assert_eq!(counts(&report), [40, 0, 0]);
    assert_eq!(report["columns"], json!({ "level": 40, "mel": 40, "noisy": 40 }));
    assert!(report["shards"].as_u64().unwrap() > 1);
    assert_equals_local_build(&corpus, AUGMENTED);
    assert_eq!(corpus.build(AUGMENTED)["committed"], false, "a local build has the same keys");

    // Workers must hash the files that have moved, and then find their cells.
    fs::rename(corpus.scratch.path("corpus/audio"), corpus.scratch.path("corpus/moved")).unwrap();
    for row in &mut corpus.rows {
        row["audio_filepath"] = json!(format!("moved/{}.wav", row["id"].as_str().unwrap()));
    }
    corpus.save();
    assert_eq!(counts(&start_build(&corpus, AUGMENTED, &url).finish().json()), [0, 40, 0]);
    assert!(!corpus.scratch.path("data.lance/_wavefeed/orders").exists());
}

#[test]
fn a_worker_with_more_slots_than_one_message_can_fill_gets_its_shards() {
    let scratch = Scratch::new();
    scratch.write("a.wav", wav(8000, 1, &noise(0, 32_000)));
    let row =
        |n| json!({ "audio_filepath": "a.wav", "offset": f64::from(n) / 1000.0, "duration": 2 });
    scratch.write_jsonl("m.jsonl", (0..1000).map(row));
    let (_scheduler, url) = scheduler(&scratch, "0");
    let args = ["worker", "--scheduler", &url, "--threads", "384", "--allow", "."];
    let mut worker = Process::start(&scratch, &args);
    worker.await_phrase("working for");
    let recipe = "SELECT id, rms_db(decode_audio(audio)) AS level FROM manifest";
    let report = scratch.build(&["m.jsonl", "data.lance", "--sql", recipe, "--cluster", &url]);
    assert_eq!(counts(&report), [1000, 0, 0]);
    assert!(report["shards"].as_u64().unwrap() > 400, "{report}");
}

#[test]
fn a_cluster_rejects_the_rows_that_one_machine_does() {
    let corpus = Corpus::new(30);
    fs::remove_file(corpus.scratch.path("corpus/audio/c7.wav")).unwrap();
    corpus.scratch.write("corpus/audio/c21.wav", "not sound");
    let (_scheduler, url) = scheduler(&corpus.scratch, "0");
    let _worker = worker(&corpus.scratch, &url);
    let recipe = "SELECT id, decode_audio(audio) AS wave FROM manifest";
    assert_eq!(counts(&start_build(&corpus, recipe, &url).finish().json()), [28, 0, 2]);
    assert_equals_local_build(&corpus, recipe);
    let rejects = |dataset| corpus.scratch.sql(dataset, "SELECT * FROM rejects");
    assert_eq!(rejects("data.lance"), rejects("local.lance"));

    let derived = "SELECT id, log_mel(wave) AS mel FROM manifest";
    corpus.scratch.build(&["data.lance", "far.lance", "--sql", derived, "--cluster", &url]);
    corpus.scratch.build(&["data.lance", "near.lance", "--sql", derived]);
    assert!(corpus.scratch.dump("far.lance", None) == corpus.scratch.dump("near.lance", None));
}
