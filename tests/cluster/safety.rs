//! What a scheduler and a worker refuse.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;
use wavefeed_cluster::Scheduler;

use super::{Process, counts, scheduler, start_build, worker, worker_allowed};
use crate::support::{Corpus, Run, Scratch, noise, wav};

const WAVE: &str = "SELECT id, decode_audio(audio) AS wave FROM manifest";

#[test]
fn a_worker_refuses_a_path_outside_its_folders_by_name() {
    let mut corpus = Corpus::new(2);
    let secret = corpus.scratch.write("corpus-private/secret.wav", wav(16_000, 1, &noise(9, 800)));
    symlink(&secret, corpus.scratch.path("corpus/audio/link.wav")).unwrap();
    let (_scheduler, url) = scheduler(&corpus.scratch, "0");
    let _worker = worker_allowed(&corpus.scratch, &url, &["corpus", "data.lance"]);

    for path in [secret.to_str().unwrap(), "../corpus-private/secret.wav", "audio/link.wav"] {
        corpus.rows[1]["audio_filepath"] = json!(path);
        corpus.save();
        start_build(&corpus, WAVE, &url).finish().fails_with(&[path, "--allow"]);
        assert!(corpus.packs().is_empty(), "{path} was read");
    }

    corpus.rows.pop();
    corpus.save();
    let elsewhere =
        ["build", "corpus/clips.jsonl", "other.lance", "--sql", WAVE, "--cluster", &url];
    corpus.scratch.run(&elsewhere).fails_with(&["other.lance", "--allow"]);
    assert_eq!(counts(&start_build(&corpus, WAVE, &url).finish().json()), [1, 0, 0]);
}

#[test]
fn a_worker_does_not_write_through_a_link_in_the_dataset() {
    let corpus = Corpus::new(2);
    corpus.build("SELECT id FROM manifest");
    fs::create_dir(corpus.scratch.path("private")).unwrap();
    symlink(corpus.scratch.path("private"), corpus.scratch.path("data.lance/_blobs")).unwrap();
    let (_scheduler, url) = scheduler(&corpus.scratch, "0");
    let _worker = worker_allowed(&corpus.scratch, &url, &["corpus", "data.lance"]);
    start_build(&corpus, WAVE, &url).finish().fails_with(&["private", "--allow"]);
    assert_eq!(fs::read_dir(corpus.scratch.path("private")).unwrap().count(), 0);
}

#[test]
fn a_scheduler_of_another_version_refuses_workers_and_builds() {
    let older = Scheduler::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (url, corpus) = (older.url(), Corpus::new(1));
    std::thread::spawn(|| older.serve("0.0.1+old"));
    let phrases = ["0.0.1+old", env!("CARGO_PKG_VERSION"), "same version"];
    corpus.scratch.run(&["worker", "--scheduler", &url, "--allow", "."]).fails_with(&phrases);
    start_build(&corpus, WAVE, &url).finish().fails_with(&phrases);
}

#[test]
fn a_scheduler_keeps_to_loopback_unless_told_and_then_warns() {
    let scratch = Scratch::new();
    let (_scheduler, url) = scheduler(&scratch, "0");
    let port = url.strip_prefix("df://127.0.0.1:").unwrap();
    scratch.run(&["scheduler", "--port", port]).fails_with(&["cannot listen", "--port"]);
    Process::start(&scratch, &["scheduler", "--port", "0", "--host", "0.0.0.0"])
        .await_phrase("no authentication");
}

#[test]
fn a_url_that_is_no_scheduler_s_is_refused_before_a_dataset_is_made() {
    let corpus = Corpus::new(1);
    start_build(&corpus, WAVE, "localhost:50050").finish().fails_with(&["df://HOST:PORT"]);
    assert!(!corpus.scratch.path("data.lance").exists());
}

#[test]
fn a_worker_with_another_ffmpeg_fails_the_build() {
    let scratch = Scratch::new();
    scratch.write("a.wav", wav(8000, 1, &noise(0, 8000)));
    scratch.ffmpeg("-i a.wav call.gsm");
    let (_scheduler, url) = scheduler(&scratch, "0");
    let _worker = worker(&scratch, &url);
    let args = ["build", "call.gsm", "data.lance", "--recipe", "waveform", "--cluster", &url];
    let other = scratch.wrap_ffmpeg("other", r#"ffmpeg "$@""#);
    Run::from(scratch.command(&args).env("PATH", other).output().unwrap())
        .fails_with(&["the driver has ffmpeg other", "install the same version"]);
    assert_eq!(scratch.run(&[&args[..], &["--json"]].concat()).json()["rows"], 1);
}
