//! Recipes that need samples to choose their rows.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Corpus, MANIFEST, noise, wav};

/// The level of each clip, which noise of any seed has, is about -17 dB plus this many times `n`.
const DB_PER_CLIP: f32 = -3.0;

const WAVES: &str = "WITH waves AS (SELECT *, decode_audio(audio) AS w FROM manifest),
                          levels AS (SELECT *, rms_db(w) AS level FROM waves)";

/// Clips of half a second, each 3 dB quieter than the one before.
fn fading(clips: usize) -> Corpus {
    let corpus = Corpus::of_lengths(vec![8000; clips]);
    (0..clips).for_each(|n| record(&corpus, n));
    corpus
}

fn record(corpus: &Corpus, n: usize) {
    let gain = 10f32.powf(DB_PER_CLIP * n as f32 / 20.0);
    let samples: Vec<_> = noise(n as u64, 8000).iter().map(|sample| sample * gain).collect();
    corpus.scratch.write(&format!("corpus/audio/c{n}.wav"), wav(16_000, 1, &samples));
}

/// A recipe that keeps the first `clips` of [`fading`].
fn loudest(clips: usize) -> String {
    let threshold = -17.0 + DB_PER_CLIP * (clips as f32 - 0.5);
    format!("{WAVES} SELECT id, level, log_mel(w) AS mel FROM levels WHERE level > {threshold}")
}

/// The rows computed in each stage, and then for the columns.
fn computed(report: &Value) -> Vec<u64> {
    let stages = report["stages"].as_array().into_iter().flatten();
    stages.chain([report]).map(|step| step["computed"].as_u64().unwrap()).collect()
}

#[track_caller]
fn assert_equals_fresh_build(corpus: &Corpus, recipe: &str) {
    let _ = fs::remove_dir_all(corpus.scratch.path("fresh.lance"));
    corpus.scratch.build(&[MANIFEST, "fresh.lance", "--sql", recipe]);
    assert!(corpus.scratch.dump("data.lance", None) == corpus.scratch.dump("fresh.lance", None));
}

/// `wavefeed sql` runs a query as one DataFusion plan, with no stage and no cache.
#[test]
fn any_query_builds_the_rows_that_it_gives_unstaged() {
    let queries = [
        "SELECT id, level FROM levels WHERE level > -25 AND n <> 1",
        "SELECT id FROM levels WHERE n = 7 OR (level > -25 AND peak(w) < 0.2)",
        "SELECT id, peak(w) AS p FROM levels WHERE seconds(trim_silence(w)) > 0.1 AND w IS NOT NULL",
        "SELECT id, peak(gain(w, -level)) AS p FROM levels ORDER BY level LIMIT 3 OFFSET 1",
        "SELECT id FROM (SELECT * FROM levels WHERE level < -19 ORDER BY n LIMIT 4) WHERE n > 2",
        "SELECT speaker AS id, avg(level) AS mean, max(peak(w)) FILTER (WHERE n > 3) AS p
         FROM levels GROUP BY speaker HAVING min(level) > -36",
        "SELECT CAST(level > -25 AS TEXT) AS id, count(w) AS clips FROM levels GROUP BY level > -25",
        "SELECT coalesce(speaker, 'all') AS id, sum(level) AS s FROM levels GROUP BY ROLLUP (speaker)",
        "SELECT id, rank() OVER (PARTITION BY speaker ORDER BY level) AS place, peak(w) AS p
         FROM levels QUALIFY level > avg(level) OVER ()",
        "SELECT id, peak(lag(w) OVER (ORDER BY n)) AS before FROM waves",
        "SELECT speaker AS id, peak(first_value(w ORDER BY n DESC)) AS p FROM waves GROUP BY speaker",
        "SELECT DISTINCT ON (speaker) id, peak(w) AS p FROM levels ORDER BY speaker, level",
        "SELECT DISTINCT CAST(round(level / 10) AS TEXT) AS id FROM levels",
        "SELECT a.id || b.id AS id, a.level - peak(b.w) AS d FROM levels a
         JOIN levels b ON a.speaker = b.speaker AND a.level > b.level WHERE b.n < 7",
        "SELECT id, level, text FROM (SELECT id, level FROM levels WHERE level > -30)
         JOIN manifest USING (id) WHERE n > 0",
        "SELECT m.id, coalesce(l.level, 0) AS level, l.p FROM manifest m LEFT JOIN
         (SELECT id, level, coalesce(peak(w), 9) AS p FROM levels WHERE level > -25) l ON m.id = l.id",
        "SELECT a.id, b.n FROM levels a LEFT JOIN levels b ON b.n = a.n + 1 AND b.level > -25",
        "SELECT coalesce(a.id, b.id || '+') AS id, a.level AS x, b.level AS y
         FROM levels a FULL JOIN levels b ON a.n = b.n + 5",
        "SELECT id || '-' || part.index AS id, level, peak(decode_audio(part.audio)) AS p
         FROM (SELECT id, n, level, unnest(windows(audio, 0.2)) AS part FROM levels)
         WHERE n > 1 AND rms_db(decode_audio(part.audio)) > -33",
        "SELECT id || k AS id FROM (SELECT id, unnest(range(CAST(-level / 10 AS BIGINT))) AS k FROM levels)",
        "SELECT id, peak(w) AS p, level FROM (
             SELECT id, w, level FROM levels WHERE level > -22
             UNION ALL SELECT id || '+', gain(w, -6), 1.5 FROM waves) WHERE rms_db(w) > -30",
        "SELECT id FROM levels WHERE level > -25 EXCEPT SELECT id FROM levels WHERE level > -19",
        "SELECT id, level - (SELECT avg(level) FROM levels) AS above FROM levels",
        "SELECT id FROM manifest WHERE speaker IN (SELECT speaker FROM levels WHERE level < -34)",
        "SELECT id, peak(w) AS p FROM levels a
         WHERE level > (SELECT avg(level) FROM levels b WHERE b.speaker = a.speaker)",
        "SELECT id FROM levels a WHERE EXISTS (SELECT 1 FROM levels b WHERE b.n = a.n + 1 AND b.level > -25)",
        "SELECT id, rms_db(x) AS level FROM (SELECT id, gain(w, uniform(-9, 9)) AS x FROM waves)
         WHERE rms_db(x) > -28",
        "SELECT id || CAST(round(level) AS TEXT) AS id FROM levels",
        "SELECT m.id, t.loudest FROM manifest m,
         LATERAL (SELECT max(level) AS loudest FROM levels b WHERE b.speaker = m.speaker) t",
        // The first branch of these has a narrower type than the result.
        "SELECT id, CASE WHEN n > 3 THEN 1 ELSE 0.5 END AS weight,
                peak(gain(w, CASE WHEN n > 3 THEN 0 ELSE -2.5 END)) AS p FROM waves",
        "SELECT speaker AS id, sum(CASE WHEN level > -25 THEN 1 ELSE 0.25 END) AS s
         FROM levels GROUP BY speaker",
        "SELECT id, 1 AS x, NULL AS note FROM manifest UNION ALL SELECT id || '+', 1.5, 'a' FROM manifest",
        "SELECT id || x AS id, x / 2 AS half, peak(gain(w, x)) AS p
         FROM levels, (SELECT 1 AS x UNION ALL SELECT 1.5) WHERE rms_db(gain(w, x)) > -25",
        "SELECT id, level FROM levels WHERE level > -25
         UNION ALL BY NAME SELECT n, id || '+' AS id FROM manifest",
    ];
    let corpus = fading(8);
    let sorted = |mut rows: Vec<Value>| {
        rows.sort_by_key(|row| row["id"].to_string());
        rows
    };
    for (number, query) in queries.iter().enumerate() {
        let (query, dataset) = (format!("{WAVES} {query}"), format!("{number}.lance"));
        let expected = sorted(corpus.scratch.sql(MANIFEST, &query));
        let built = corpus.scratch.run(&["build", MANIFEST, &dataset, "--sql", &query]);
        assert_eq!(built.code, Some(0), "{query}\n{}", built.stderr);
        assert_eq!(
            sorted(corpus.scratch.sql(&dataset, "SELECT * FROM clips")),
            expected,
            "{query}"
        );
        let again = corpus.scratch.build(&[&dataset]);
        let is_idle = again["committed"] == false && computed(&again).iter().all(|rows| *rows == 0);
        assert!(is_idle, "{query}\n{again}");
    }
}

#[test]
fn a_sort_by_sound_orders_the_dataset() {
    let corpus = fading(4);
    corpus.build(&format!("{WAVES} SELECT id, w FROM levels ORDER BY level"));
    let ids = corpus.scratch.sql("data.lance", "SELECT string_agg(id, ' ') AS ids FROM clips");
    assert_eq!(ids, [json!({ "ids": "c3 c2 c1 c0" })]);
}

#[test]
fn a_moved_threshold_and_a_new_recording_compute_only_their_own_rows() {
    let mut corpus = fading(8);
    assert_eq!(computed(&corpus.build(&loudest(5))), [8, 5]);
    assert_eq!(computed(&corpus.build(&loudest(3))), [0, 0]);
    assert_eq!(computed(&corpus.build(&loudest(6))), [0, 1]);
    corpus.add(8, 8000);
    corpus.save();
    assert_eq!(computed(&corpus.build(&loudest(6))), [1, 1]);
    // This one is dropped, and its level must be kept although the rows are the same.
    corpus.add(9, 8000);
    record(&corpus, 9);
    corpus.save();
    assert_eq!(computed(&corpus.build(&loudest(6))), [1, 0]);
    corpus.scratch.run(&["gc", "data.lance", "--keep", "1"]).ok();
    assert_eq!(computed(&corpus.build(&loudest(6))), [0, 0]);
    assert_equals_fresh_build(&corpus, &loudest(6));
}

#[test]
fn a_stored_measure_is_not_computed_again_to_filter_by_it() {
    let corpus = fading(4);
    corpus.build(&format!("{WAVES} SELECT id, level, log_mel(w) AS mel FROM levels"));
    assert_eq!(computed(&corpus.build(&loudest(3))), [0, 0]);
}

#[test]
fn cheap_conditions_run_first_and_each_says_what_it_dropped() {
    let corpus = fading(8);
    let recipe = format!(
        "{WAVES} SELECT id || part.index AS id FROM (
             SELECT id, speaker, unnest(windows(audio, 0.25)) AS part FROM levels WHERE level > -30
         ) WHERE peak(decode_audio(part.audio)) > 0.1 AND speaker <> 's1'"
    );
    let said = corpus.scratch.run(&["build", MANIFEST, "said.lance", "--sql", &recipe]).ok();
    let lines = [
        "  filter speaker != 's1': dropped 2 rows, 1.0 s",
        "Stage 1, rms_db: 6 computed, 0 reused",
        "  filter level > -30: dropped 2 rows, 1.0 s",
        "Stage 2, peak: 8 computed, 0 reused",
        "  filter peak(decode_audio(part.audio)) > 0.1: dropped 4 rows, 1.0 s",
    ];
    assert_eq!(said.lines().take(5).collect::<Vec<_>>(), lines);
    let report = corpus.build(&recipe);
    assert_eq!((&report["rows"], &report["rejected"]), (&json!(4), &json!(0)));
    let last = &report["filters"][2];
    assert_eq!((&last["rows_dropped"], &last["seconds_dropped"]), (&json!(4), &json!(1.0)));
}

#[test]
fn a_call_runs_only_for_the_rows_that_reach_it() {
    let corpus = fading(8);
    // Channel 1 of a mono clip would make its row a reject.
    let stereo = "rms_db(channel(w, 1)) > -99";
    corpus.scratch.write("corpus/audio/c2.wav", wav(16_000, 2, &noise(0, 800)));
    for (condition, rows) in [
        (format!("CASE WHEN channels(audio) = 2 THEN {stereo} ELSE n = 0 END"), 2),
        (format!("{stereo} OR channels(audio) = 1"), 8),
        (format!("coalesce(nullif(n <> 2, false), {stereo})"), 8),
    ] {
        let _ = fs::remove_dir_all(corpus.scratch.path("data.lance"));
        let report = corpus.build(&format!("{WAVES} SELECT id FROM waves WHERE {condition}"));
        assert_eq!(
            (&report["rows"], &report["rejected"]),
            (&json!(rows), &json!(0)),
            "{condition}"
        );
        assert_eq!(computed(&report), [1, 0], "{condition}");
    }
}

#[test]
fn a_recording_is_measured_once_for_all_its_windows() {
    let corpus = fading(2);
    let report = corpus.build(&format!(
        "{WAVES} SELECT id || part.index AS id, level
         FROM (SELECT id, level, unnest(windows(audio, 0.1)) AS part FROM levels)"
    ));
    assert_eq!((computed(&report), &report["rows"]), (vec![2, 0], &json!(10)));
}

#[test]
fn a_filter_measures_the_crop_that_is_stored() {
    let corpus = Corpus::new(12);
    corpus.build(
        "SELECT id, short, long, rms_db(short) AS level FROM (
             SELECT id, crop(w, 20) AS short, crop(w, 1500) AS long
             FROM (SELECT id, decode_audio(audio) AS w FROM manifest)) WHERE rms_db(short) > -17",
    );
    let wrong = "SELECT id FROM clips WHERE rms_db(short) <> level OR rms_db(short) <= -17";
    assert_eq!(corpus.scratch.sql("data.lance", wrong), [] as [Value; 0]);
}

#[test]
fn a_row_that_fails_in_a_stage_is_a_reject_under_each_of_its_ids() {
    let mut corpus = fading(6);
    corpus.scratch.write("corpus/audio/c1.wav", "not audio");
    corpus.rows.push(json!({ "id": "twin", "audio_filepath": "audio/c1.wav", "text": "again" }));
    corpus.save();
    // A null would pass this condition, so the row must leave by itself.
    let recipe = format!("{WAVES} SELECT id FROM levels WHERE coalesce(level, 0) > -24");
    let report = corpus.build(&recipe);
    assert_eq!((&report["rows"], &report["filters"][0]["rows_dropped"]), (&json!(2), &json!(3)));
    let rejects = corpus.scratch.sql("data.lance", "SELECT id FROM rejects");
    assert_eq!(rejects, [json!({ "id": "c1" }), json!({ "id": "twin" })]);
    let strict = ["build", "data.lance", "--max-rejects", "0"];
    corpus.scratch.run(&strict).fails_with(&["rows failed", "c1"]);
    record(&corpus, 1);
    assert_eq!(corpus.scratch.build(&["data.lance"])["rows"], 4);
}

#[test]
fn a_dry_run_shows_the_stages_and_writes_nothing() {
    let mut corpus = fading(4);
    let recipe = format!("{} AND peak(w) > 0", loudest(3));
    let dry = |corpus: &Corpus| {
        corpus.scratch.run(&["build", MANIFEST, "data.lance", "--sql", &recipe, "--dry-run"]).ok()
    };
    let said = dry(&corpus);
    assert!(said.contains("Stage 1, rms_db: 4 to compute (new), 0 reused"), "{said}");
    assert!(said.contains("Stage 2, peak: ") && !corpus.scratch.path("data.lance").exists());
    assert!(said.contains("filter peak(w) > 0: not known yet"), "{said}");
    corpus.build(&recipe);
    assert!(dry(&corpus).contains("A build would give 3 rows: 0 computed, 3 reused, 0 removed"));
    corpus.add(4, 8000);
    corpus.save();
    let said = dry(&corpus);
    assert!(said.contains("Stage 1, rms_db: 1 to compute (new), 4 reused"), "{said}");
    assert!(said.contains(": dropped 1 row, 0.5 s so far"), "{said}");
}

#[test]
fn a_mistake_in_the_columns_is_found_before_any_stage_runs() {
    let corpus = fading(2);
    for (columns, phrase) in [("text", "a column `id`"), ("id, peak(w) * 0.5", "with AS")] {
        let recipe = format!("{WAVES} SELECT {columns} FROM levels WHERE level > -99");
        corpus
            .scratch
            .run(&["build", MANIFEST, "data.lance", "--sql", &recipe])
            .fails_with(&[phrase]);
        assert!(!corpus.scratch.path("data.lance").exists());
    }
}

#[test]
fn waveforms_that_only_a_stage_needs_outlive_gc_and_are_verified() {
    let mut corpus = fading(8);
    let recipe = format!("{WAVES} SELECT id, peak(lag(w) OVER (ORDER BY n)) AS before FROM waves");
    let build = |corpus: &Corpus| {
        let args = [MANIFEST, "data.lance", "--sql", &recipe, "--threads", "1", "--allow-shrink"];
        computed(&corpus.scratch.build(&args))
    };
    assert_eq!(build(&corpus), [8, 8]);
    corpus.rows.truncate(3);
    corpus.save();
    build(&corpus);
    corpus.scratch.run(&["gc", "data.lance", "--keep", "1"]).ok();
    assert!(corpus.packs().values().sum::<u64>() < 8 * 32_000);
    assert_eq!(build(&corpus), [0, 0]);

    for (pack, size) in corpus.packs() {
        corpus.scratch.write(&format!("data.lance/_blobs/{pack}"), vec![1; size as usize]);
    }
    assert_eq!(corpus.scratch.run(&["verify", "data.lance"]).code, Some(1));
    assert_eq!(build(&corpus), [3, 0]);
    assert_equals_fresh_build(&corpus, &recipe);
}
