//! What a run says of its size, its schedule and its time.

use super::*;

#[test]
fn a_dry_run_counts_training_and_validation_steps_apart() {
    let scratch = tones(2);
    let repeated =
        |rows: u32| format!("FROM (SELECT *, unnest(range({rows} / 2)) AS copy FROM clips)");
    let changes = [
        NARROW_MARBLENET,
        ("FROM clips WHERE split ILIKE 'train%'", &repeated(2_164_876)),
        ("FROM clips WHERE split ILIKE 'val%'", &format!("{} --", repeated(234_914))),
    ];
    edit(&scratch, "marblenet", &changes);
    let run = scratch.run(&train(&["--dry-run", "-o", "run"]));
    assert!(run.stderr.contains("16,914 + 1,836 steps"), "{}", run.stderr);

    let result = run.json();
    assert_eq!(
        (&result["train_steps_per_epoch"], &result["valid_steps_per_epoch"]),
        (&json!(16_914), &json!(1836))
    );
    let number = |key: &str| result[key].as_f64().unwrap();
    assert!(number("seconds_per_epoch") > 16_914.0 * number("seconds_per_step"));
    assert!((number("total_seconds") / number("seconds_per_epoch") - 150.0).abs() < 1e-6);
    assert!(number("memory_bytes") > 1e7);
    assert!(!scratch.path("run").exists());
}

#[test]
fn the_rate_warms_up_holds_and_falls_and_every_line_reaches_tensorboard() {
    let scratch = tones(8);
    edit(
        &scratch,
        "marblenet",
        &[NARROW_MARBLENET, ("warmup = 0.05", "warmup = 0.15"), ("hold = 0.45", "hold = 7")],
    );
    scratch.run(&train(&["-o", "run", "--steps", "20", "--batch-size", "1"])).ok();
    let rates = logged(&scratch, "run", "learning_rate");
    for (step, expected) in
        [(0, 0.0025), (2, 0.0075), (3, 0.01), (10, 0.01), (15, 0.00325), (19, 0.00109)]
    {
        assert!((rates[step] - expected).abs() < 1e-9, "{rates:?}");
    }

    // A record is its length, a checksum, the event and a checksum. The first is a header.
    let events = fs::read(scratch.path("run/events.out.tfevents.wavefeed")).unwrap();
    let skip_record =
        |&at: &usize| Some(at + 16 + u64::from_le_bytes(*events[at..].first_chunk()?) as usize);
    let ends: Vec<usize> = std::iter::successors(Some(0), skip_record).skip(2).collect();
    assert_eq!(
        (ends.len(), ends.last()),
        (logged(&scratch, "run", "step").len(), Some(&events.len()))
    );
}

#[test]
fn a_slow_feed_is_blamed_on_its_costliest_function_unless_the_batch_is_resident() {
    let scratch = tones(8);
    let costly =
        "shift(crop(time_stretch(crop(wave, seconds => 60, short => 'repeat'), 0.5), 10080),";
    edit(
        &scratch,
        "marblenet",
        &[
            ("width = 64", "width = 1"),
            ("shift(wave,", costly),
            ("[feeds.train]", "[feeds.train]\nthreads = 1"),
        ],
    );
    let run = scratch.run(&train(&["-o", "run", "--steps", "6", "--batch-size", "2"]));
    assert!(
        run.stderr.contains("time_stretch is") && run.stderr.contains("build.sql"),
        "{}",
        run.stderr
    );
    let result = run.json();
    let parts = ["data_wait", "upload", "compute"]
        .map(|part| result[format!("{part}_fraction")].as_f64().unwrap());
    assert!((parts.iter().sum::<f64>() - 1.0).abs() < 1e-6);

    let resident = scratch.run(&train(&["--resident", "--steps", "6", "--batch-size", "2"])).json();
    assert_eq!((&resident["steps"], &resident["data_wait_fraction"]), (&json!(6), &json!(0.0)));
}
