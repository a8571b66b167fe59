//! Checkpoints, resuming, and the run's folder.

use std::process::{Child, Command};
use std::time::Duration;

use super::*;
use crate::support::Run;

/// Starts a run that saves every step, and waits until it has logged `steps` of them.
fn start(scratch: &Scratch, options: &[&str], steps: usize) -> Child {
    let mut child = scratch
        .command(&train(&[options, &["--checkpoint-seconds", "0"]].concat()))
        .spawn()
        .unwrap();
    let logged = || fs::read_to_string(scratch.path("run/metrics.jsonl")).unwrap_or_default();
    while logged().matches("learning_rate").count() < steps {
        assert!(child.try_wait().unwrap().is_none(), "{:?}", child.wait_with_output());
        std::thread::sleep(Duration::from_millis(2));
    }
    child
}

#[test]
fn a_killed_run_resumes_to_the_same_weights_after_a_build_and_a_gc() {
    let scratch = tones(24);
    edit(&scratch, "marblenet", &[NARROW_MARBLENET]);
    let whole = scratch.run(&train(&["-o", "whole", "--epochs", "4", "--batch-size", "2"])).json();

    let mut child = start(&scratch, &["-o", "run", "--epochs", "4", "--batch-size", "2"], 4);
    child.kill().unwrap();
    assert_eq!(child.wait().unwrap().code(), None);
    build_tones(&scratch, 30);
    let report = scratch.run(&["gc", "data", "--keep", "1", "--json"]).json();
    assert_eq!(report["versions_tagged"], json!({ "1": ["trained-1"] }));
    let run = scratch.run(&train(&["-o", "run", "--resume"]));
    assert!(run.stderr.contains("Resuming after step"), "{}", run.stderr);

    let resumed = run.json();
    assert_eq!(
        (&resumed["dataset_version"], &resumed["metrics"]),
        (&whole["dataset_version"], &whole["metrics"])
    );
    assert!(weights(&scratch, "run") == weights(&scratch, "whole"));
    for key in ["loss", "learning_rate", "train/loss", "valid/loss"] {
        assert_eq!(logged(&scratch, "run", key), logged(&scratch, "whole", key), "{key}");
    }
}

#[test]
fn a_run_with_noise_of_its_own_is_lengthened_from_any_step() {
    let scratch = Scratch::new();
    scratch.write("clean.wav", wav(16_000, 1, &tone(440.0, 16_000, 25_000)));
    scratch.write("noisy.wav", wav(16_000, 1, &hum(440.0, 16_000, 25_000, 0)));
    scratch.write("pairs.csv", "clean_path,noisy_path\nclean.wav,noisy.wav\n");
    scratch.build(&["pairs.csv", "data", "--recipe", "segan"]);
    edit(
        &scratch,
        "segan",
        &[("width = 16", "width = 1"), ("16384", "2048"), ("size = 100", "size = 1")],
    );

    scratch.run(&train(&["-o", "whole", "--steps", "3"])).ok();
    // An epoch is two steps, so this stops inside one and at its end. The last has nothing to do.
    for steps in ["1", "2", "3", "3"] {
        scratch.run(&train(&["-o", "run", "--steps", steps, "--resume"])).ok();
    }
    assert!(weights(&scratch, "run") == weights(&scratch, "whole"));
    assert_eq!(fs::read_dir(scratch.path("run/checkpoints")).unwrap().count(), 1);
}

#[test]
fn a_signal_saves_the_run_and_a_second_trainer_is_kept_out() {
    let scratch = tones(8);
    edit(&scratch, "marblenet", &[NARROW_MARBLENET]);
    let child = start(&scratch, &["-o", "run", "--epochs", "10000"], 2);
    let second = scratch.run(&train(&["-o", "run", "--resume"]));
    let kill = format!("kill {}", child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    Run::from(child.wait_with_output().unwrap()).fails_with(&["stopped and saved", "--resume"]);
    second.fails_with(&["another process"]);
    assert_eq!(
        weights(&scratch, "run").0["__metadata__"]["step"],
        logged(&scratch, "run", "loss").len().to_string()
    );
}

#[test]
fn nothing_is_overwritten_and_a_run_resumes_only_as_it_began() {
    let scratch = tones(8);
    edit(&scratch, "marblenet", &[NARROW_MARBLENET]);
    scratch.write("mine/metrics.jsonl", "precious");
    scratch.run(&train(&["-o", "mine", "--resume"])).fails_with(&["mine", "not a run's"]);
    assert_eq!(fs::read_to_string(scratch.path("mine/metrics.jsonl")).unwrap(), "precious");

    scratch.run(&train(&["-o", "run", "--steps", "1"])).ok();
    let before = weights(&scratch, "run");
    scratch.run(&train(&["-o", "run", "--steps", "2"])).fails_with(&["--resume"]);
    scratch
        .run(&train(&["-o", "run", "--resume", "--batch-size", "3"]))
        .fails_with(&["batch_size"]);
    edit(&scratch, "marblenet", &[("width = 64", "width = 5")]);
    scratch.run(&train(&["-o", "run", "--resume"])).fails_with(&["another [model]"]);
    scratch
        .run(&train(&["-o", "wider", "--weights", "run/model.safetensors"]))
        .fails_with(&["model.safetensors"]);
    assert!(weights(&scratch, "run") == before);
}

#[test]
fn a_loss_that_is_not_finite_names_the_batch_and_is_never_saved() {
    let scratch = tones(8);
    edit(
        &scratch,
        "marblenet",
        &[NARROW_MARBLENET, ("learning_rate = 0.01", "learning_rate = 1e38")],
    );
    let run = scratch.run(&train(&["-o", "run", "--steps", "9", "--batch-size", "2"]));
    run.fails_with(&["the loss is", "at step", ".wav, clip"]);
    assert!(!scratch.path("run/checkpoints").exists());
}

#[test]
fn a_wrong_recipe_names_its_fault() {
    let scratch = tones(8);
    for (change, phrase) in [
        (("width = 64", "widht = 64"), "widht"),
        (("width = 64", "width = 0"), "`width` must be"),
        (("\"marblenet\"", "\"resnet\""), "deep-speaker"),
        (("momentum = 0.9", "momentum = 9.0"), "`momentum` must be"),
        (("warmup = 0.05", "warmup = -1"), "`warmup` is -1"),
        (("epochs = 150", ""), "give --epochs or --steps"),
        (("'train%'", "'none'"), "selects no clip"),
        ((") AS x", ") AS y"), "named `x`"),
        (("shift(wave,", "shift(crop(wave, uniform_int(2000, 9000)),"), "one length with crop()"),
    ] {
        edit(&scratch, "marblenet", &[change]);
        scratch.run(&train(&["-o", "run"])).fails_with(&[phrase]);
    }
}
