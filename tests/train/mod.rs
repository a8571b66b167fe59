//! `wavefeed train` and `wavefeed doctor`, with narrow networks on a few clips.

mod devices;
mod encoder;
mod functions;
mod reports;
mod runs;
mod splits;
mod systems;

use std::fs;

use serde_json::{Value, json};

use crate::support::{Scratch, noise, tone, wav};

/// A tone in noise that differs for each seed.
fn hum(hertz: f64, rate: u32, samples: usize, seed: u64) -> Vec<f32> {
    tone(hertz, rate, samples)
        .iter()
        .zip(noise(seed, samples))
        .map(|(tone, noise)| tone + 0.2 * noise)
        .collect()
}

/// Builds `data` for MarbleNet from clips at 8 kHz, of many lengths and with no split, whose label
/// is their pitch.
fn tones(clips: usize) -> Scratch {
    let scratch = Scratch::new();
    build_tones(&scratch, clips);
    scratch
}

fn build_tones(scratch: &Scratch, clips: usize) {
    let rows = (0..clips).map(|nth| {
        let (path, hertz) = (format!("clip{nth}.wav"), [300, 2000][nth % 2]);
        scratch.write(&path, wav(8000, 1, &hum(hertz.into(), 8000, 4000 + 70 * nth, nth as u64)));
        json!({ "audio_filepath": path, "label": hertz })
    });
    scratch.write_jsonl("tones.jsonl", rows);
    scratch.build(&["tones.jsonl", "data", "--recipe", "marblenet"]);
}

/// Writes a built-in recipe's `train.toml` to `edited.toml`, with some of its text replaced.
fn edit(scratch: &Scratch, recipe: &str, changes: &[(&str, &str)]) {
    let path = format!("{}/recipes/{recipe}/train.toml", env!("CARGO_MANIFEST_DIR"));
    let edited = changes.iter().fold(fs::read_to_string(path).unwrap(), |text, (old, new)| {
        assert!(text.contains(old), "{recipe} has no {old:?}");
        text.replace(old, new)
    });
    scratch.write("edited.toml", edited);
}

const NARROW_MARBLENET: (&str, &str) = ("width = 64", "width = 4");

/// The arguments that train `edited.toml` on `data`.
fn train<'a>(options: &[&'a str]) -> Vec<&'a str> {
    [&["train", "data", "--recipe", "edited.toml", "--device", "flex", "--json"], options].concat()
}

/// Each value of one key in a run's metrics.
fn logged(scratch: &Scratch, run: &str, key: &str) -> Vec<f64> {
    let text = fs::read_to_string(scratch.path(run).join("metrics.jsonl")).unwrap();
    text.lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).unwrap()[key].as_f64())
        .collect()
}

/// The header and the values of a run's safetensors file.
fn weights(scratch: &Scratch, run: &str) -> (Value, Vec<u8>) {
    let bytes = fs::read(scratch.path(run).join("model.safetensors")).unwrap();
    let (length, rest) = bytes.split_first_chunk().unwrap();
    let (header, values) = rest.split_at(u64::from_le_bytes(*length) as usize);
    (serde_json::from_slice(header).unwrap(), values.to_vec())
}
