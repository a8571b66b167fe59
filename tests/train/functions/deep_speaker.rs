use super::*;

/// The error rate at the threshold where false accepts and false rejects come closest.
fn equal_error_rate(pairs: &[Value]) -> f64 {
    let rates = pairs.iter().map(|threshold| {
        let is_accepted = |pair: &Value| number(&pair["distance"]) < number(&threshold["distance"]);
        [true, false].map(|same| {
            let trials = pairs.iter().filter(|pair| pair["same"] == same);
            mean(trials.map(|pair| f64::from(is_accepted(pair) != same)))
        })
    });
    mean(rates.min_by(|a, b| (a[0] - a[1]).abs().total_cmp(&(b[0] - b[1]).abs())).unwrap())
}

#[test]
fn deep_speaker_gives_its_figure_and_hears_all_of_a_long_recording() {
    let scratch = Scratch::new();
    // A clip's pitch wanders into the next speaker's, and changes along the clip.
    let rows = (0..21).map(|nth: usize| {
        let (speaker, path) = (nth % 3, format!("{nth}.wav"));
        let hertz = |part| (500 + 300 * speaker + 170 * ((nth + part) % 4)) as f64;
        let parts = [0, 1, 2].map(|part| hum(hertz(part), 22_050, 4000 + 500 * nth, nth as u64));
        scratch.write(&path, wav(22_050, 1, &[vec![0.0; 66_150], parts.concat()].concat()));
        json!({ "path": path, "speaker": speaker, "split": if nth < 6 { "train" } else { "valid" } })
    });
    scratch.write_jsonl("voices.jsonl", rows);
    scratch.build(&["voices.jsonl", "data", "--recipe", "deep-speaker"]);
    let feed =
        "SELECT id, speaker AS label, crop(fbank, 64, at => 'center') AS x FROM clips WHERE {}";
    write_recipe(&scratch, "network = 'deep-speaker'\nwidth = 2", 1e-3, feed);
    let reported = number(&figures(&scratch, &[])["equal_error_rate"]);

    // With fifteen clips, validation tries every pair once.
    let embed =
        "SELECT id, speaker, f(decode_audio(audio)) AS voice FROM manifest WHERE split = 'valid'";
    scratch.build(&["voices.jsonl", "voices", "--model", "f=run", "--sql", embed]);
    let pairs = scratch.sql(
        "voices",
        "SELECT a.speaker = b.speaker AS same, cosine_distance(a.voice, b.voice) AS distance
         FROM clips a JOIN clips b ON a.id < b.id",
    );
    assert!(pairs.len() == 105 && reported > 0.05, "{reported}");
    assert_close(equal_error_rate(&pairs), reported, 1e-9);

    let [low, high] = [500.0, 3000.0].map(|hertz| hum(hertz, 16_000, 64_000, 0));
    scratch.write("long/a.wav", wav(16_000, 1, &low));
    scratch.write("long/b.wav", wav(16_000, 1, &high));
    scratch.write("long/both.wav", wav(16_000, 1, &[&low[..], &high].concat()));
    scratch.write("long/paused.wav", wav(16_000, 1, &[low, vec![0.0; 128_000]].concat()));
    let sql = "SELECT f(decode_audio(audio), whole => true) AS voice FROM manifest ORDER BY id";
    let voices = query(&scratch, "long", sql);
    let [a, b, both, paused] = [0, 1, 2, 3].map(|nth| &voices[nth]["voice"]);
    assert_close(numbers(both).iter().map(|x| x * x).sum(), 1.0, 1e-9);
    assert_close(l1(both, a) / l1(a, b), 0.5, 0.2);
    assert_close(l1(both, b) / l1(a, b), 0.5, 0.2);
    assert!(l1(paused, a) < l1(a, b) / 2.0, "{} {}", l1(paused, a), l1(a, b));
}
