//! Every network has its published parameter count, and learns at a small width.

use std::collections::BTreeMap;

use burn::module::{Module, ModuleVisitor, Param};
use burn::tensor::{Device, Tensor, TensorData};
use serde_json::{Value, json};

use super::*;
use crate::{Batch, Scores, Signal};

fn layout(signals: &[(&str, [usize; 3])], classes: usize) -> Layout {
    let signals = signals.iter().map(|&(name, shape)| Signal { name: name.into(), shape });
    Layout { signals: signals.collect(), classes }
}

/// The trainable parameters under each field of `network`, counted without initialising them.
fn sizes(network: impl Module) -> BTreeMap<String, usize> {
    #[derive(Default)]
    struct Sizes(Vec<String>, BTreeMap<String, usize>);
    impl ModuleVisitor for Sizes {
        fn enter_module(&mut self, name: &str, _: &str) {
            self.0.push(name.into());
        }
        fn exit_module(&mut self, _: &str, _: &str) {
            self.0.pop();
        }
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            if !self.0.iter().any(|name| name.starts_with("running_")) {
                *self.1.entry(self.0[0].clone()).or_default() += param.lazy_shape().num_elements();
            }
        }
    }
    let mut sizes = Sizes::default();
    network.visit(&mut sizes);
    sizes.1
}

fn size(network: impl Module) -> usize {
    sizes(network).values().sum()
}

#[test]
fn networks_have_their_published_sizes() {
    let device = Device::flex();
    let marblenet = |classes| {
        marblenet::Settings::default()
            .init(&layout(&[("x", [64, 64, 1])], classes), &device)
            .unwrap()
    };
    assert_eq!([size(marblenet(2)), size(marblenet(10))], [89_154, 90_186]);

    let songs = layout(&["mix", "vocals", "drums"].map(|name| (name, [512, 1024, 2])), 0);
    assert_eq!(size(spleeter::Settings::default().init(&songs, &device).unwrap()), 2 * 9_822_725);

    let voices = layout(&[("x", [160, 64, 1])], 2);
    assert_eq!(size(deep_speaker::Settings::default().init(&voices, &device).unwrap()), 24_172_288);

    let pairs = layout(&["clean", "noisy"].map(|name| (name, [16_384, 1, 1])), 0);
    let segan = sizes(segan::Settings::default().init(&pairs, &device).unwrap());
    assert_eq!([segan["generator"], segan["discriminator"]], [73_100_049, 24_373_081]);
}

/// Noise in ±1 that depends on its arguments alone.
fn noise(row: usize, time: usize, bin: usize) -> f32 {
    let mixed = ((row << 40 | time << 20 | bin) as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 40) as f32 / (1 << 23) as f32
        - 1.0
}

struct Outcome {
    first_loss: f32,
    last_loss: f32,
    scores: BTreeMap<String, f64>,
}

/// Trains on one batch, whose value for each signal, row, time and bin is given by `value`.
fn fit(
    model: Value,
    layout: &Layout,
    rows: usize,
    (steps, learning_rate): (u64, f64),
    value: impl Fn(&str, usize, usize, usize) -> f32,
) -> Outcome {
    let _rng = crate::lock_rng();
    let device = Device::flex();
    let signals = layout.signals.iter().map(|Signal { name, shape: [frames, bins, _] }| {
        let values = (0..rows * frames * bins)
            .map(|at| value(name, at / (frames * bins), at / bins % frames, at % bins));
        Tensor::from_data(TensorData::new(values.collect(), [rows, *frames, *bins, 1]), &device)
    });
    let classes: Vec<i64> = (0..rows).map(|row| (row % layout.classes.max(1)) as i64).collect();
    let batch =
        Batch { signals: signals.collect(), classes: Tensor::from_ints(&classes[..], &device) };

    let architecture: Architecture = serde_json::from_value(model).unwrap();
    let adam = serde_json::from_value(json!({ "name": "adam" })).unwrap();
    let mut learner = architecture.build(layout, &adam, &device, 1, None).unwrap();
    // The learning rate decays, so that running statistics catch up with the weights.
    let rate = |step| learning_rate * (1.0 - step as f64 / steps as f64).powi(2);
    let losses: Vec<f32> =
        (0..steps).map(|step| learner.learn(&batch, step, rate(step)).into_scalar()).collect();
    let mut scores = Scores::default();
    learner.evaluate(&batch, &mut scores);
    Outcome { first_loss: losses[0], last_loss: losses[losses.len() - 1], scores: scores.finish() }
}

/// Noise with one loud bin for each class.
fn classes_by_bin(_: &str, row: usize, time: usize, bin: usize) -> f32 {
    noise(row, time, bin) + f32::from(bin == row % 4 * 4)
}

#[test]
fn marblenet_learns() {
    let model = json!({ "network": "marblenet", "width": 8 });
    let outcome = fit(model, &layout(&[("x", [16, 16, 1])], 4), 16, (50, 0.02), classes_by_bin);
    assert!(outcome.last_loss < outcome.first_loss / 10.0);
    assert_eq!(outcome.scores["accuracy"], 1.0);
}

#[test]
fn deep_speaker_learns_by_either_loss() {
    for loss in ["triplet", "softmax"] {
        let model = json!({ "network": "deep-speaker", "width": 2, "loss": loss });
        let outcome = fit(model, &layout(&[("x", [32, 16, 1])], 4), 16, (45, 0.02), classes_by_bin);
        assert!(outcome.last_loss < outcome.first_loss / 5.0, "{loss}");
        assert!(outcome.scores["equal_error_rate"] < 0.15, "{loss}");
        // The mean of 32 frames leaves little noise beside the loud bin.
        assert_eq!(outcome.scores["spectrum_equal_error_rate"], 0.0);
    }
}

#[test]
fn spleeter_learns_with_either_mask() {
    // The stems alternate in time, and `low` is the louder one.
    let stem = |name: &str, row: usize, time: usize, bin: usize| {
        let low = (time / 16 + row).is_multiple_of(2);
        let level = (if low { 4.0 } else { 1.0 }) + 0.1 * noise(row, time, bin);
        if name == "mix" || (name == "low") == low { level } else { 0.0 }
    };
    let songs = layout(&["mix", "low", "high"].map(|name| (name, [64, 64, 1])), 0);
    for (activation, mask) in [("relu", "sigmoid"), ("elu", "softmax")] {
        let model =
            json!({ "network": "spleeter", "width": 2, "activation": activation, "mask": mask });
        let outcome = fit(model, &songs, 2, (50, 0.025), stem);
        assert!(outcome.last_loss < outcome.first_loss / 3.0, "{mask}");
        assert!(outcome.scores["l1"] < outcome.scores["passthrough_l1"] / 3.0, "{mask}");
    }
}

#[test]
fn segan_learns() {
    let tone = |name: &str, row: usize, time: usize, _| {
        let hiss = if name == "noisy" { 0.3 * noise(row, time, 0) } else { 0.0 };
        0.4 * (time as f32 * 0.05 * (row + 1) as f32).sin() + hiss
    };
    let model = json!({ "network": "segan", "width": 1, "preemphasis": 0.0 });
    let pairs = layout(&["clean", "noisy"].map(|name| (name, [2048, 1, 1])), 0);
    let outcome = fit(model, &pairs, 2, (80, 0.008), tone);
    assert!(outcome.last_loss < outcome.first_loss / 3.0);
    assert!(outcome.scores["segmental_snr"] > outcome.scores["noisy_segmental_snr"] + 3.0);
    // The hiss is uniform in ±0.3.
    assert!((outcome.scores["noisy_l1"] - 0.15).abs() < 0.005);
}

#[test]
fn a_feed_that_does_not_fit_is_refused() {
    let refusal = |network: &str, layout: Layout| {
        let architecture: Architecture =
            serde_json::from_value(json!({ "network": network })).unwrap();
        let sgd = serde_json::from_value(json!({ "name": "sgd" })).unwrap();
        architecture.build(&layout, &sgd, &Device::flex(), 0, None).err().unwrap().to_string()
    };
    assert!(
        refusal("marblenet", layout(&[("x", [10_080, 1, 1])], 2))
            .contains("`x` [10080] must be features")
    );
    assert!(
        refusal("deep-speaker", layout(&[("x", [160, 64, 1])], 1))
            .contains("second class or speaker")
    );
    assert!(refusal("spleeter", layout(&[("mix", [512, 1024, 2])], 0)).contains("no stem"));
    assert!(refusal("segan", layout(&[("clean", [2048, 1, 1])], 0)).contains("named `noisy`"));
}
