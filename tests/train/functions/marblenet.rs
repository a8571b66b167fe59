use super::*;

#[test]
fn marblenet_gives_its_figures_and_cuts_a_long_recording() {
    let scratch = tones(24);
    let unmasked = [("_masks => 2", "_masks => 0"), ("rectangles => 5", "rectangles => 0")];
    edit(&scratch, "marblenet", &[("width = 64", "width = 8"), unmasked[0], unmasked[1]]);
    let figures = figures(&scratch, &["--epochs", "15", "--batch-size", "8"]);
    assert_classifies_as_validated(&scratch, "data", ["wave", VALID_CLIPS], &figures);
    // The files have another rate, and are shorter or longer than the network's input.
    let files = "manifest WHERE holdout(split_key(path, audio), 0.1)";
    assert_classifies_as_validated(
        &scratch,
        "tones.jsonl",
        ["decode_audio(audio)", files],
        &figures,
    );

    // The high tone sounds from 3 to 5 s, and from 68 s to the end at 70 s.
    let parts = [(300.0, 3), (2000.0, 2), (300.0, 63), (2000.0, 2)];
    let long = parts.map(|(hertz, seconds)| hum(hertz, 8000, 8000 * seconds, 1)).concat();
    scratch.write("low/long.wav", wav(8000, 1, &long));
    let convert = "SELECT 'long' AS id, resample(decode_audio(audio), 22050) FROM manifest";
    scratch.run(&["sql", "low", convert, "--save-audio", "high"]).ok();
    let cut = "SELECT id || '@' || part.start AS id, part.start AS start, seconds(part.audio) AS seconds
               FROM (SELECT id, unnest(split_on_spans(audio, f(decode_audio(audio)).spans['2000'], pad => 0)) AS part
                     FROM manifest)";
    scratch.build(&["high", "cuts", "--model", "f=run", "--sql", cut]);
    let cuts = scratch.sql("cuts", "SELECT start, start + seconds AS stop FROM clips ORDER BY 1");
    assert_eq!(cuts.len(), 2, "{cuts:?}");
    for (cut, [start, stop]) in cuts.iter().zip([[3.0, 5.0], [68.0, 70.0]]) {
        assert_close(number(&cut["start"]), start, 0.32);
        assert_close(number(&cut["stop"]), stop, 0.32);
    }
    assert_close(number(&cuts[1]["stop"]), 70.0, 1e-4);

    // A clip is judged by its start, as in validation, unless all of it is asked for.
    let clip = [hum(2000.0, 8000, 5040, 1), hum(300.0, 8000, 5000, 1)].concat();
    scratch.write("clip/stereo.wav", wav(8000, 2, &interleave(&[clip.clone(), clip])));
    let heard = &query(
        &scratch,
        "clip",
        "SELECT f(w).scores['2000'] AS start, f(mono(w)).scores['2000'] AS mono,
                f(w, whole => true).scores['2000'] AS whole, f(w, threshold => 0).spans['300'] AS spans
         FROM (SELECT decode_audio(audio) AS w FROM manifest)",
    )[0];
    assert_eq!(heard["start"], heard["mono"]);
    assert!(number(&heard["start"]) > number(&heard["whole"]) + 0.1, "{heard}");
    assert_eq!(heard["spans"], json!([{ "start": 0.0, "duration": 1.255 }]));
}
