//! Workers, drivers and schedulers that come late or die.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

use super::{
    SLOW, assert_equals_local_build, await_receipt, counts, scheduler, start_build, worker,
};
use crate::support::Corpus;

fn long_corpus() -> Corpus {
    Corpus::of_lengths([32_000; 60])
}

/// The URL of a relay to a scheduler, which hangs up once in place of passing shards on.
fn lossy_relay(url: &str) -> String {
    const SHARDS: &[u8] = b"wavefeed shards ";
    let target = url.strip_prefix("df://").unwrap().to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let relay = format!("df://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for (number, mut near) in listener.incoming().map_while(Result::ok).enumerate() {
            let Ok(mut far) = TcpStream::connect(&target) else { return };
            let (mut from, mut to) = (near.try_clone().unwrap(), far.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut from, &mut to));
            let mut buffer = vec![0; 1 << 16];
            while let Ok(count @ 1..) = far.read(&mut buffer) {
                let bytes = &buffer[..count];
                let is_lost = number == 0 && bytes.windows(SHARDS.len()).any(|part| part == SHARDS);
                if is_lost || near.write_all(bytes).is_err() {
                    break;
                }
            }
            let _ = near.shutdown(Shutdown::Both);
        }
    });
    relay
}

#[test]
fn a_build_outlives_a_lost_answer_to_a_living_worker() {
    let corpus = Corpus::new(4);
    let (_scheduler, url) = scheduler(&corpus.scratch, "0");
    let _worker = worker(&corpus.scratch, &lossy_relay(&url));
    assert_eq!(counts(&start_build(&corpus, SLOW, &url).finish().json()), [4, 0, 0]);
}

#[test]
fn a_build_waits_for_a_worker_and_outlives_one() {
    let corpus = long_corpus();
    let (_scheduler, url) = scheduler(&corpus.scratch, "0");
    let mut build = start_build(&corpus, SLOW, &url);
    build.await_phrase("waiting for a worker");
    let first = worker(&corpus.scratch, &url);
    await_receipt(&corpus);
    drop(first);
    assert!(build.child().try_wait().unwrap().is_none(), "the kill came too late");

    let _second = worker(&corpus.scratch, &url);
    assert_eq!(counts(&build.finish().json()), [60, 0, 0]);
    assert_equals_local_build(&corpus, SLOW);
}

#[test]
fn a_file_that_only_the_driver_sees_fails_the_build_and_is_no_reject() {
    let corpus = Corpus::new(4);
    let (_scheduler, url) = scheduler(&corpus.scratch, "0");
    let mut build = start_build(&corpus, SLOW, &url);
    build.await_phrase("waiting for a worker");
    std::fs::remove_file(corpus.scratch.path("corpus/audio/c2.wav")).unwrap();
    let _worker = worker(&corpus.scratch, &url);
    build.finish().fails_with(&["c2.wav", "mounts", "nothing was committed"]);
}

#[test]
fn a_build_resumes_after_its_driver_is_killed() {
    let corpus = long_corpus();
    let (_scheduler, url) = scheduler(&corpus.scratch, "0");
    let _worker = worker(&corpus.scratch, &url);
    let build = start_build(&corpus, SLOW, &url);
    await_receipt(&corpus);
    drop(build);

    let [computed, reused, _] = counts(&start_build(&corpus, SLOW, &url).finish().json());
    assert!(reused > 0 && computed + reused == 60, "{computed} computed and {reused} reused");
    assert_equals_local_build(&corpus, SLOW);
}

#[test]
fn a_build_goes_on_when_its_scheduler_is_restarted() {
    let corpus = long_corpus();
    let (first, url) = scheduler(&corpus.scratch, "0");
    let _worker = worker(&corpus.scratch, &url);
    let build = start_build(&corpus, SLOW, &url);
    await_receipt(&corpus);
    drop(first);
    let _second = scheduler(&corpus.scratch, url.rsplit(':').next().unwrap());
    assert_eq!(counts(&build.finish().json()), [60, 0, 0]);
    assert_equals_local_build(&corpus, SLOW);
}

#[test]
fn a_build_that_loses_its_scheduler_says_so_and_keeps_its_work() {
    let corpus = long_corpus();
    let (process, url) = scheduler(&corpus.scratch, "0");
    let _worker = worker(&corpus.scratch, &url);
    let build = start_build(&corpus, SLOW, &url);
    await_receipt(&corpus);
    drop(process);
    build.finish().fails_with(&["cannot reach the scheduler", &url, "run the build again"]);
    assert!(counts(&corpus.build(SLOW))[1] > 0);
    assert_equals_local_build(&corpus, SLOW);
}
