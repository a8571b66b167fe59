//! Choosing a device, and the reasons given when CUDA is out of reach.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::support::Run;

/// Runs the command with no card to compute on, and with only `bin/` to find `nvidia-smi` in.
fn without_cuda(scratch: &Scratch, args: &[&str]) -> Run {
    scratch
        .command(args)
        .env("PATH", scratch.path("bin"))
        .env("CUDA_VISIBLE_DEVICES", "")
        .output()
        .unwrap()
        .into()
}

fn train_on(device: &str) -> [&str; 11] {
    [
        "train",
        "data",
        "--recipe",
        "edited.toml",
        "-o",
        "run",
        "--steps",
        "3",
        "--json",
        "--device",
        device,
    ]
}

#[test]
fn cuda_never_falls_back() {
    let scratch = tones(4);
    edit(&scratch, "marblenet", &[NARROW_MARBLENET]);
    let run = without_cuda(&scratch, &train_on("cuda:1"));
    run.fails_with(&["cannot train on cuda:1", "driver: nvidia-smi is not installed"]);
    assert_eq!(run.stderr.contains("without the cargo feature `tch`"), !cfg!(feature = "tch"));
    assert!(!scratch.path("run").exists());
    assert_eq!(scratch.run(&train_on("gpu")).code, Some(2));
}

#[test]
fn auto_states_its_choice_and_warns_beside_a_card() {
    let scratch = tones(4);
    edit(&scratch, "marblenet", &[NARROW_MARBLENET]);
    let tool = scratch.write("bin/nvidia-smi", "#!/bin/sh\necho 'NVIDIA A10, 580.65, 0'\n");
    fs::set_permissions(tool, fs::Permissions::from_mode(0o755)).unwrap();

    let run = without_cuda(&scratch, &train_on("auto"));
    assert!(run.stderr.starts_with("Device: cpu"), "{}", run.stderr);
    assert!(run.stderr.contains("TRAINING ON THE CPU"), "{}", run.stderr);
    assert_eq!(run.json()["device"], "cpu");

    let report = without_cuda(&scratch, &["doctor", "--json"]).json();
    assert_eq!((&report["auto"], &report["cuda"]), (&json!("cpu"), &json!(false)));
    assert_eq!(report["checks"][0]["passed"], cfg!(feature = "tch"));
    assert_eq!(
        report["checks"][2],
        json!({ "name": "driver", "passed": true, "detail": "version 580.65" })
    );
    assert!(without_cuda(&scratch, &["doctor"]).ok().contains("cuda: does not work"));
}

#[cfg(feature = "tch")]
#[test]
fn libtorch_trains_on_the_cpu_with_no_library_path_and_agrees_with_flex() {
    let scratch = tones(8);
    edit(&scratch, "marblenet", &[NARROW_MARBLENET]);
    scratch.run(&train(&["-o", "start", "--steps", "1"])).ok();
    let from_start = ["--weights", "start/model.safetensors"];
    scratch.run(&train(&[&["-o", "flex", "--steps", "3"][..], &from_start].concat())).ok();

    let mut command = scratch.command(&[&train_on("cpu")[..], &from_start].concat());
    let result = Run::from(command.env_remove("LD_LIBRARY_PATH").output().unwrap()).json();
    assert_eq!((&result["backend"], &result["steps"]), (&json!("libtorch"), &json!(3)));
    for (found, expected) in
        logged(&scratch, "run", "loss").iter().zip(logged(&scratch, "flex", "loss"))
    {
        assert!((found - expected).abs() < 1e-3, "{found} is not {expected}");
    }
}
