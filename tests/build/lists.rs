//! References and stored tensors inside lists and structs count by their content.

use std::fs;

use serde_json::{Value, json};

use super::WAVE;
use crate::support::{Corpus, MANIFEST, noise, numbers};

const BY_SPEAKER: &str = "SELECT speaker AS id, concatenate(array_agg(audio ORDER BY n)) AS wave
                          FROM manifest GROUP BY speaker";

#[track_caller]
fn assert_equals_a_fresh_build(corpus: &Corpus, source: &str, dataset: &str, recipe: &str) {
    let scratch = &corpus.scratch;
    scratch.build(&[source, "fresh.lance", "--sql", recipe]);
    assert_eq!(scratch.dump(dataset, None), scratch.dump("fresh.lance", None), "{recipe}");
    fs::remove_dir_all(scratch.path("fresh.lance")).unwrap();
}

#[test]
fn editing_one_file_recomputes_exactly_the_rows_that_hold_it() {
    let pairs = "FROM manifest a JOIN manifest b ON b.n = a.n + 1 ORDER BY 1";
    for (recipe, holders) in [
        (BY_SPEAKER.to_owned(), 1),
        (format!("SELECT a.id, mix(a.audio, b.audio) AS wave {pairs}"), 2),
        (
            format!(
                "SELECT a.id, mix([[a.audio], [b.audio]], decode_audio(a.audio)) AS wave {pairs}"
            ),
            2,
        ),
        (
            format!(
                "SELECT a.id, decode_audio((CASE WHEN peak(decode_audio(a.audio)) > 0
                        THEN {{n: a.n, parts: [b.audio]}} END).parts[1]) AS wave {pairs}"
            ),
            2,
        ),
    ] {
        let corpus = Corpus::new(8);
        corpus.build(&recipe);
        assert_eq!(corpus.build(&recipe)["computed"], 0, "{recipe}");
        corpus.record("c5", 99, 1600 + 160 * 5);
        assert_eq!(corpus.build(&recipe)["computed"], holders, "{recipe}");
        assert_equals_a_fresh_build(&corpus, MANIFEST, "data.lance", &recipe);

        let scratch = &corpus.scratch;
        fs::rename(scratch.path("corpus"), scratch.path("moved")).unwrap();
        assert_eq!(scratch.build(&["moved/clips.jsonl", "data.lance"])["computed"], 0, "{recipe}");
    }
}

#[test]
fn the_order_and_the_spans_of_a_list_count() {
    let corpus = Corpus::new(8);
    corpus.build(BY_SPEAKER);
    let wave = &corpus
        .scratch
        .sql("data.lance", "SELECT to_list(wave) AS x FROM clips WHERE id = 's1'")[0];
    let expected = [noise(1, 1760), noise(5, 2400)].concat();
    assert_eq!(Vec::from_iter(numbers(&wave["x"]).into_iter().map(|x| x as f32)), expected);
    for (old, new) in [("ORDER BY n", "ORDER BY -n"), ("agg(audio", "agg(segment(audio, 0.01)")] {
        assert_eq!(corpus.build(&BY_SPEAKER.replace(old, new))["computed"], 4, "{new}");
    }
}

#[test]
fn stored_tensors_in_a_list_count_by_content_and_not_by_pack() {
    let corpus = Corpus::new(8);
    let scratch = &corpus.scratch;
    let recipe =
        "SELECT CAST(n % 4 AS VARCHAR) AS id, concatenate(array_agg(wave ORDER BY n)) AS wave
                  FROM manifest GROUP BY 1 ORDER BY 1";
    let join = || scratch.build(&["data.lance", "joined.lance", "--sql", recipe]);
    corpus.build(WAVE);
    assert_eq!(join()["computed"], 4);
    fs::remove_dir_all(scratch.path("data.lance")).unwrap();
    corpus.record("c5", 99, 500);
    corpus.build(WAVE);
    assert_eq!(join()["computed"], 1);
    assert_equals_a_fresh_build(&corpus, "data.lance", "joined.lance", recipe);
}

#[test]
fn a_bad_file_rejects_its_row_and_a_changed_one_stops_a_query() {
    let corpus = Corpus::new(8);
    let scratch = &corpus.scratch;
    corpus.build("SELECT speaker AS id, array_agg(audio) AS parts FROM manifest GROUP BY speaker");
    scratch.write("corpus/audio/c5.wav", "not audio");
    let query = "SELECT concatenate(parts) FROM clips";
    scratch.run(&["sql", "data.lance", query]).fails_with(&["c5.wav has changed"]);

    scratch.build(&[MANIFEST, "joined.lance", "--sql", BY_SPEAKER, "--max-rejects", "1"]);
    let rejects =
        scratch.sql("joined.lance", "SELECT id, reason LIKE '%c5.wav%' AS named FROM rejects");
    assert_eq!(rejects, [json!({ "id": "s1", "named": true })]);
}

#[test]
fn no_pack_is_too_long_and_a_new_clip_changes_few() {
    let recipe = "SELECT min(id) AS id, count(*) AS parts,
                         concatenate(array_agg(audio ORDER BY id), gap => 0.02, rate => 22050) AS wave
                  FROM (SELECT *, bin_pack(audio, 0.5, gap => 0.02) OVER (PARTITION BY speaker ORDER BY id) AS bin
                        FROM manifest)
                  GROUP BY speaker, bin ORDER BY 1";
    let mut corpus = Corpus::of_lengths((0..120).map(|n| 400 + n * 7919 % 4000));
    let packs = corpus.build(recipe)["computed"].as_u64().unwrap();
    corpus.add(500, 3000);
    corpus.save();
    let computed = corpus.build(recipe)["computed"].as_u64().unwrap();
    assert!(packs > 40 && (1..=packs / 8).contains(&computed), "{computed} of {packs}");
    assert_equals_a_fresh_build(&corpus, MANIFEST, "data.lance", recipe);

    let query = "SELECT sum(parts) AS clips, max(seconds(wave)) AS longest FROM clips";
    let totals: &Value = &corpus.scratch.sql("data.lance", query)[0];
    assert_eq!(totals["clips"], 121);
    assert!((0.47..=0.5).contains(&totals["longest"].as_f64().unwrap()), "{totals}");
}
