//! Recipes with stages, on a cluster, in job arrays and after a kill.

use std::thread::sleep;
use std::time::Duration;

use serde_json::Value;

use super::{Process, assert_equals_local_build, await_receipt, scheduler, start_build, worker};
use crate::support::{Corpus, MANIFEST};

/// Each step needs only its own recording's earlier results.
const CUT: &str = "
    SELECT id || part.index AS id, log_mel(decode_audio(part.audio)) AS mel
    FROM (SELECT id, unnest(windows(audio, 0.05)) AS part FROM manifest WHERE rms_db(decode_audio(audio)) > -17.05)
    WHERE peak(decode_audio(part.audio)) > 0.2436";

/// The columns need every row's level, and waveforms that a stage has stored.
const RANKED: &str = "
    SELECT id, log_mel(coalesce(lag(w) OVER (ORDER BY rms_db(w)), w)) AS mel
    FROM (SELECT id, decode_audio(audio) AS w FROM manifest)";

fn computed(report: &Value) -> u64 {
    let steps = report["stages"].as_array().unwrap().iter().chain([report]);
    steps.map(|step| step["computed"].as_u64().unwrap()).sum()
}

fn run_array(corpus: &Corpus, recipe: &str) -> [Value; 3] {
    let args =
        |slice| ["build", MANIFEST, "data.lance", "--sql", recipe, "--shard", slice, "--json"];
    let tasks = ["0/3", "1/3", "2/3"].map(|slice| Process::start(&corpus.scratch, &args(slice)));
    tasks.map(|task| task.finish().json())
}

#[test]
fn a_cluster_computes_every_stage() {
    let corpus = Corpus::new(12);
    corpus.scratch.set_part_rows(Some(8));
    let (_scheduler, url) = scheduler(&corpus.scratch, "0");
    let _worker = worker(&corpus.scratch, &url);
    for recipe in [RANKED, CUT] {
        let report = start_build(&corpus, recipe, &url).finish().json();
        assert!(computed(&report) > 12);
        assert_equals_local_build(&corpus, recipe);
    }
}

#[test]
fn one_job_array_takes_each_recording_through_all_stages() {
    let corpus = Corpus::new(30);
    corpus.scratch.set_part_rows(Some(16));
    let by_tasks: u64 = run_array(&corpus, CUT).iter().map(computed).sum();
    assert_eq!(computed(&corpus.build(CUT)), 0);
    assert_eq!(by_tasks, computed(&corpus.scratch.build(&[MANIFEST, "one.lance", "--sql", CUT])));
    assert_equals_local_build(&corpus, CUT);
}

#[test]
fn a_step_that_needs_all_rows_waits_for_the_next_job_array() {
    let corpus = Corpus::new(30);
    corpus.scratch.write("corpus/audio/c7.wav", "not audio");
    // Tasks share their files' hashes only once the files' timestamps can be trusted.
    sleep(Duration::from_millis(2100));
    let mut passes = 1;
    while run_array(&corpus, RANKED).iter().any(|report| report["waiting"] == true) {
        passes += 1;
        assert!(passes <= 3, "two stages must not take more than three job arrays");
    }
    let report = corpus.build(RANKED);
    assert!(passes > 1 && computed(&report) == 0 && report["rejected"] == 1, "{report}");
    assert_equals_local_build(&corpus, RANKED);
}

#[test]
fn a_stages_finished_work_outlives_a_kill() {
    let corpus = Corpus::of_lengths([32_000; 40]);
    let recipe = "SELECT id FROM manifest
                  WHERE frames(log_mel(decode_audio(audio), n_fft => 4096, hop => 16, n_mels => 2)) > 0";
    let args = ["build", MANIFEST, "data.lance", "--sql", recipe, "--threads", "1"];
    let build = Process::start(&corpus.scratch, &args);
    await_receipt(&corpus);
    drop(build);
    let report = corpus.build(recipe);
    assert!(report["stages"][0]["reused"].as_u64() > Some(0) && report["rows"] == 40, "{report}");
    let receipts = std::fs::read_dir(corpus.scratch.path("data.lance/_wavefeed/receipts")).unwrap();
    let whole = receipts.flatten().filter(|it| it.path().extension() != Some("partial".as_ref()));
    assert_eq!(whole.count(), 0);
}
