use super::*;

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
    let figures = figures(&scratch, &["--steps", "12"]);

    // A masked spectrogram is not quite the spectrogram of any waveform, so the two differ a little.
    let error = |stem: &str| {
        let sql = format!(
            "SELECT to_list(spectrogram(f(decode_audio(mix)).{stem}, {SPECTROGRAM}), 3) AS found,
                    to_list(spectrogram(decode_audio({stem}), {SPECTROGRAM}), 3) AS expected
             FROM manifest WHERE split = 'valid'"
        );
        mean(query(&scratch, "songs.csv", &sql).iter().map(|it| l1(&it["found"], &it["expected"])))
    };
    assert_close((error("bass") + error("flute")) / number(&figures["l1"]), 1.0, 0.03);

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
