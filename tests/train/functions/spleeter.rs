use std::f64::consts::{PI, TAU};

use wavefeed_models::{Architecture, Layout, Predictor, Signal};

use super::*;

const SHAPE: [usize; 3] = [64, 64, 2];
const SPECTROGRAM: &str = "n_fft => 256, hop => 64, center => false, power => 1, bins => 64";

/// A low tone on the left and a high one on the right, with a little of each in the other channel.
fn stems(rate: u32, samples: usize, nth: usize) -> [Vec<Vec<f32>>; 3] {
    let stem = |hertz: f64, levels: [f32; 2]| {
        let sound = tone(hertz + 20.0 * nth as f64, rate, samples);
        Vec::from(levels.map(|level| Vec::from_iter(sound.iter().map(|x| x * level))))
    };
    let (bass, flute) = (stem(200.0, [0.9, 0.3]), stem(1400.0, [0.2, 0.8]));
    let add = |(a, b): (&Vec<f32>, &Vec<f32>)| a.iter().zip(b).map(|(a, b)| a + b).collect();
    [bass.iter().zip(&flute).map(add).collect(), bass, flute]
}

fn trained_network(scratch: &Scratch) -> Predictor {
    let settings = json!({ "network": "spleeter", "width": 1, "mask": "softmax" });
    let model: Architecture = serde_json::from_value(settings).unwrap();
    let signals = ["mix", "bass", "flute"].map(|name| Signal { name: name.into(), shape: SHAPE });
    let (layout, path) =
        (Layout { signals: signals.into(), classes: 0 }, scratch.path("run/model.safetensors"));
    model.predictor(&layout, fs::read(&path).unwrap(), &path).unwrap()
}

/// One sample of stereo audio under a mask, by the definition of the inverse short-time transform.
fn masked(audio: &[f64], mask: &[f64], at: usize, channel: usize) -> f64 {
    let hann = |n: usize| (PI * n as f64 / 256.0).sin().powi(2);
    let mut sum = 0.0;
    for frame in at / 64 - 3..=at / 64 {
        let own = at - 64 * frame;
        for (bin, n) in (0..64).flat_map(|bin| (0..256).map(move |n| (bin, n))) {
            let turn = (TAU * bin as f64 * (own as f64 - n as f64) / 256.0).cos();
            let gain = mask[(frame * 64 + bin) * 2 + channel] * if bin == 0 { 1.0 } else { 2.0 };
            sum += hann(own) * gain * turn * hann(n) * audio[(64 * frame + n) * 2 + channel];
        }
    }
    // The squares of Hann windows at a quarter of their length add up to 1.5.
    sum / (256.0 * 1.5)
}

#[test]
fn spleeter_gives_its_figure_and_stems_that_add_up_to_any_mix() {
    let scratch = Scratch::new();
    let mut manifest = "mix_path,bass_path,flute_path,split\n".to_owned();
    for nth in 0..6 {
        for (name, channels) in ["mix", "bass", "flute"].iter().zip(stems(8000, 4288, nth)) {
            scratch.write(&format!("{nth}/{name}.wav"), wav(8000, 2, &interleave(&channels)));
            manifest += &format!("{nth}/{name}.wav,");
        }
        manifest += if nth % 3 == 1 { "valid\n" } else { "train\n" };
    }
    scratch.write("songs.csv", manifest);
    let build = format!(
        r#"SELECT id, split, quantize(spectrogram(decode_audio(COLUMNS('(.+)_path', '\1')), {SPECTROGRAM}), 'u8') AS "\1_spectrogram"
           FROM manifest"#
    );
    scratch.build(&["songs.csv", "data", "--sql", &build]);
    let feed = r#"SELECT id, crop(COLUMNS('(.+)_spectrogram'), 64, at => 'center') AS "\1" FROM clips WHERE {}"#;
    write_recipe(&scratch, "network = 'spleeter'\nwidth = 1\nmask = 'softmax'", 3e-2, feed);
    let figures = figures(&scratch, &["--steps", "4"]);

    // A masked spectrogram is not that of any waveform, so the figure cannot be measured on the
    // stems. Instead: these masks give the figure, and the stems are the mix under these masks.
    let network = trained_network(&scratch);
    let stored = scratch.sql(
        "data",
        r#"SELECT to_list(COLUMNS('(.+)_spectrogram'), 3) AS "\1" FROM clips WHERE split = 'valid' ORDER BY id"#,
    );
    let sql = "SELECT to_list(w, 2) AS mix, to_list(f(w).bass, 2) AS bass, to_list(f(w).flute, 2) AS flute
               FROM (SELECT id, decode_audio(mix) AS w FROM manifest WHERE split = 'valid') ORDER BY id";
    let mut error = 0.0;
    for (spectra, waves) in stored.iter().zip(query(&scratch, "songs.csv", sql)) {
        let mix = numbers(&spectra["mix"]);
        let estimates = network.predict(mix.iter().map(|&x| x as f32).collect(), SHAPE);
        for (stem, estimate) in ["bass", "flute"].into_iter().zip(estimates) {
            error += l1(&json!(estimate), &spectra[stem]) / stored.len() as f64;
            let gain = |(&value, &mix)| if mix > 0.0 { f64::from(value) / mix } else { 0.0 };
            let mask = Vec::from_iter(estimate.iter().zip(&mix).map(gain));
            let [input, found] = ["mix", stem].map(|name| numbers(&waves[name]));
            for index in (512..8000).step_by(1001) {
                assert_close(found[index], masked(&input, &mask, index / 2, index % 2), 1e-5);
            }
        }
    }
    assert_close(error, number(&figures["l1"]), 1e-5);

    // Softmax masks add up to 1, and these tones lie within the network's bins. The fade keeps the
    // ends of a file within them too.
    for (rate, samples, channels) in [(8000, 900, 2), (44_100, 60_001, 1), (11_027, 9000, 3)] {
        let [mut mix, ..] = stems(rate, samples, 0);
        mix.push(tone(700.0, rate, samples));
        for (n, sample) in mix.iter_mut().flat_map(|channel| channel.iter_mut().enumerate()) {
            *sample *= (std::f32::consts::PI * n as f32 / samples as f32).sin();
        }
        scratch.write(
            &format!("{rate}/mix.wav"),
            wav(rate, channels, &interleave(&mix[..channels.into()])),
        );
        let sql = "SELECT to_list(w, 2) AS mix, to_list(mix(s.bass, s.flute), 2) AS sum, sample_rate(s.bass) AS rate
                   FROM (SELECT decode_audio(audio) AS w, f(decode_audio(audio)) AS s FROM manifest)";
        let row = &query(&scratch, &rate.to_string(), sql)[0];
        assert_eq!(row["rate"], rate);
        assert_close(l1(&row["mix"], &row["sum"]), 0.0, 2e-4);
    }
}
