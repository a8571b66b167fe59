use super::*;

pub(super) const SEGAN: &str = "network = 'segan'\nwidth = 1\npreemphasis = 0.9";

/// Builds `data` from two pairs to train on, and from a long and a short one to validate on.
pub(super) fn pairs() -> Scratch {
    let scratch = Scratch::new();
    let mut manifest = "clean_path,noisy_path,split\n".to_owned();
    for (nth, samples) in [4096, 4096, 9000, 1500].into_iter().enumerate() {
        let hertz = 300.0 + 100.0 * nth as f64;
        scratch.write(&format!("clean/{nth}.wav"), wav(16_000, 1, &tone(hertz, 16_000, samples)));
        scratch.write(&format!("noisy/{nth}.wav"), wav(16_000, 1, &hum(hertz, 16_000, samples, 0)));
        manifest += &format!("clean/{nth}.wav,noisy/{nth}.wav,{}\n", ["train", "valid"][nth / 2]);
    }
    scratch.write("pairs.csv", manifest);
    scratch.build(&["pairs.csv", "data", "--recipe", "segan"]);
    scratch
}

#[test]
fn segan_gives_its_figures_and_keeps_the_rate_and_length() {
    let scratch = pairs();
    let windows = "(SELECT *, unnest(range(0, greatest(frames(clean) - 2047, 1), 2048)) AS start
                    FROM clips WHERE {})";
    let feed = format!(
        "SELECT id, preemphasis(crop(clean, 2048, at => start), 0.9) AS clean,
                preemphasis(crop(noisy, 2048, at => start), 0.9) AS noisy FROM {windows}"
    );
    write_recipe(&scratch, SEGAN, 1e-2, &feed);
    let figures = figures(&scratch, &["--steps", "4"]);

    let sql = format!(
        "SELECT to_list(c, 1) AS clean, to_list(e, 1) AS enhanced,
                to_list(preemphasis(c, 0.9), 1) AS target, to_list(preemphasis(e, 0.9), 1) AS output
         FROM (SELECT crop(clean, 2048, at => start) AS c, f(crop(noisy, 2048, at => start)) AS e FROM {})",
        windows.replace("{}", "split = 'valid'")
    );
    let rows = query(&scratch, "data", &sql);
    assert_eq!(rows.len(), 5);
    let error = mean(rows.iter().map(|row| l1(&row["target"], &row["output"])));
    assert_close(error, number(&figures["l1"]), 1e-6);
    let snrs = rows.iter().flat_map(|row| {
        let [clean, enhanced] = ["clean", "enhanced"].map(|name| numbers(&row[name]));
        (0..4).map(move |segment| {
            let samples = 480 * segment..480 * (segment + 1);
            let noise = mean(samples.clone().map(|n| (clean[n] - enhanced[n]).powi(2)));
            (10.0 * (mean(samples.map(|n| clean[n].powi(2))) / noise).log10()).clamp(-10.0, 35.0)
        })
    });
    assert_close(mean(snrs), number(&figures["segmental_snr"]), 1e-3);

    // Pieces start every 1,536 samples, and the last one at 6,952. Where only one covers a sample,
    // the result is that piece's own.
    let sql = "SELECT to_list(f(noisy), 1) AS whole, to_list(f(crop(noisy, 2048, at => 3072)), 1) AS third,
                      to_list(f(crop(noisy, 2048, at => 'end')), 1) AS last
               FROM clips WHERE frames(noisy) = 9000";
    let row = &query(&scratch, "data", sql)[0];
    let [whole, third, last] = ["whole", "third", "last"].map(|name| numbers(&row[name]));
    assert_eq!(whole[3584..4608], third[512..1536]);
    assert_eq!(whole[8192..], last[1240..]);

    let noisy = hum(440.0, 48_000, 20_001, 0);
    scratch.write("other/a.wav", wav(48_000, 2, &interleave(&[noisy.clone(), noisy])));
    let sql = "SELECT frames(f(w)) AS frames, sample_rate(f(w)) AS rate, to_list(f(w), 1) AS found,
                      to_list(crop(resample(f(resample(mono(w), 16000)), 48000), 20001, at => 0), 1) AS expected
               FROM (SELECT decode_audio(audio) AS w FROM manifest)";
    let row = &query(&scratch, "other", sql)[0];
    assert_eq!((&row["frames"], &row["rate"]), (&json!(20_001), &json!(48_000)));
    assert_eq!(row["found"], row["expected"]);
}
