//! The frozen wav2vec 2.0 against `transformers`. `tests/python/test_nansy.py` has more on NANSY.

use std::path::PathBuf;
use std::process::Command;

use burn::tensor::{Device, Tensor, TensorData};
use wavefeed_models::Wav2Vec2;

use super::*;
use crate::support::Run;

/// Writes the encoders of `encoders.py`, and gives its cases: a folder, a layer and a file.
fn encoders(scratch: &Scratch) -> Vec<(PathBuf, usize, String)> {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/train/encoders.py");
    let output = Command::new("python").arg(script).current_dir(scratch.path("")).output();
    let run = Run::from(output.expect("run `make test`, which installs Python's packages"));
    serde_json::from_value(run.json()).unwrap()
}

fn floats(scratch: &Scratch, file: &str) -> Vec<f32> {
    let bytes = fs::read(scratch.path(file)).unwrap();
    bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()
}

fn assert_hidden_states_match(scratch: &Scratch, device: &Device) {
    let cases = encoders(scratch);
    assert_eq!(cases.len(), 4 * 4 + 2);
    let waves = TensorData::new(floats(scratch, "waves.f32"), [2, 8000]);
    for (folder, layer, file) in cases {
        let encoder = Wav2Vec2::open(&folder, layer, device).unwrap();
        let state = encoder.hidden_state(Tensor::from_data(waves.clone(), device), layer);
        let (found, expected) = (state.into_data(), floats(scratch, &file));
        assert_eq!(found.num_elements(), expected.len(), "{file}");
        for (found, expected) in found.iter::<f32>().zip(expected) {
            assert!((found - expected).abs() < 2e-4, "{file}: {found} is not {expected}");
        }
    }
}

#[test]
fn hidden_states_equal_those_of_transformers_and_train_nansy() {
    let scratch = Scratch::new();
    assert_hidden_states_match(&scratch, &Device::flex());
    train_nansy(&scratch, "flex");
}

#[cfg(feature = "tch")]
#[test]
#[allow(deprecated, reason = "libtorch is burn's one GPU back end that builds offline")]
fn libtorch_gives_the_same_hidden_states_and_trains_nansy() {
    let scratch = Scratch::new();
    assert_hidden_states_match(&scratch, &Device::libtorch());
    train_nansy(&scratch, "libtorch-cpu");
}

fn train_nansy(scratch: &Scratch, device: &str) {
    for (nth, name) in (0..).zip(["a", "b", "c", "d"]) {
        scratch.write(&format!("{name}.wav"), wav(22_050, 1, &hum(200.0, 22_050, 40_000, nth)));
    }
    scratch.write("train.txt", "a.wav|The kettle is on.|s01\nb.wav|Rain again.|s02");
    scratch.write("valid.txt", "c.wav|The kettle is on.|s01\nd.wav|Rain again.|s02");
    scratch.build(&["train=train.txt", "valid=valid.txt", "data", "--recipe", "nansy"]);
    edit(scratch, "nansy", &[("width = 128", "width = 4"), ("layer = 12", "layer = 2")]);
    let command = ["train", "data", "--recipe", "edited.toml", "--encoder", "xlsr", "--json"];
    let options = ["-o", "run", "--steps", "2", "--device", device];
    let result = scratch.run(&[&command[..], &options].concat()).json();
    assert!(result["metrics"]["mel_l1"].is_f64(), "{result}");
}
