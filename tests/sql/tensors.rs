//! Plain SQL never takes a waveform or features for text or bytes.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{Float32Type, Int64Type, UInt32Type};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::json;
use wavefeed::Dataset;

use super::source;
use crate::support::Scratch;

fn built() -> (Scratch, Dataset) {
    let scratch = source();
    let recipe = "SELECT id, decode_audio(audio) AS wave, \
                  CASE WHEN id = 'tone' THEN log_mel(decode_audio(audio)) END AS mel FROM manifest";
    scratch.build(&["m.jsonl", "d.lance", "--sql", recipe]);
    let dataset = Dataset::open(scratch.path("d.lance"), None).unwrap();
    (scratch, dataset)
}

#[test]
fn operators_and_functions_of_plain_values_are_refused() {
    let (scratch, dataset) = built();
    #[rustfmt::skip]
    let expressions = [
        "wave || wave", "wave || 'x'", "wave + 1", "2 * wave", "-wave", "wave = wave", "wave < 'a'",
        "wave IS DISTINCT FROM mel", "wave LIKE 'a%'", "wave ~ 'a'", "wave IN (mel)", "NOT wave",
        "wave BETWEEN mel AND mel", "wave IN (SELECT mel FROM clips)", "CAST(wave AS VARCHAR)",
        "TRY_CAST(wave AS INT)", "CAST([wave] AS VARCHAR)", "arrow_cast(wave, 'Utf8')", "md5(wave)",
        "length(wave)", "upper(wave)", "abs(wave)", "concat(wave, 'x')", "encode(wave, 'hex')",
        "greatest(wave, mel)", "nullif(wave, mel)", "max(wave)", "sum(wave)", "string_agg(wave, '')",
        "CASE WHEN id = 'a' THEN wave ELSE 'x' END", "CASE WHEN id = 'a' THEN 'x' ELSE wave END",
        "CASE wave WHEN mel THEN 1 END", "coalesce(wave, 'x')", "coalesce(wave, 1)", "ifnull(mel, wave)",
        "lag(wave, 1, 'x') OVER ()", "rank() OVER (ORDER BY wave)", "array_to_string([wave], '')",
        "[wave]", "wave[1]", "wave IS TRUE", "id FROM clips UNION ALL SELECT wave",
        "wave FROM clips EXCEPT SELECT id",
    ];
    for expression in expressions {
        let error = dataset.sql(&format!("SELECT {expression} FROM clips")).expect_err(expression);
        let error = error.to_string();
        assert!(
            error.contains("waveform or features") && !error.contains("Binary"),
            "{expression}: {error}"
        );
    }
    let recipe = "SELECT id, wave || wave AS twice FROM manifest";
    scratch
        .run(&["build", "d.lance", "e.lance", "--sql", recipe])
        .fails_with(&["`||` cannot take a waveform"]);
}

#[test]
fn tensors_can_be_chosen_moved_and_counted() {
    let (scratch, _) = built();
    let query = "SELECT mel IS NULL AS lacks, frames(coalesce(mel, wave)) AS chosen, \
                 frames(CASE WHEN id <> 'stereo' THEN wave END) AS branch, count(mel) OVER () AS counted, \
                 frames(lag(wave) OVER ()) AS before, frames(first_value(wave) OVER ()) AS first, \
                 frames([mel, wave][2]) AS listed \
                 FROM (SELECT DISTINCT * FROM (FROM clips UNION ALL FROM clips)) LIMIT 1 OFFSET 1";
    let expected = json!({ "lacks": true, "chosen": 8, "branch": null, "counted": 1, "before": 8, "first": 8, "listed": 8 });
    assert_eq!(scratch.sql("d.lance", query), [expected]);
}

#[test]
fn a_description_says_waveform_or_features() {
    let (scratch, _) = built();
    for query in [
        "DESCRIBE clips",
        "SHOW COLUMNS FROM clips",
        "DESCRIBE SELECT id, mono(wave) AS x, cmvn(mel) AS y FROM clips",
    ] {
        let types: Vec<_> =
            scratch.sql("d.lance", query).iter().map(|row| row["data_type"].clone()).collect();
        assert_eq!(types, ["Utf8", "waveform", "features"], "{query}");
    }
}

#[test]
fn parquet_has_the_values() {
    let (scratch, _) = built();
    // The copies of `tone` are more than is read at once.
    let query = "SELECT wave, mel FROM clips, range(100) ORDER BY id";
    let output =
        scratch.command(&["sql", "d.lance", query, "--format", "parquet"]).output().unwrap();
    let file = std::fs::File::open(scratch.write("out.parquet", output.stdout)).unwrap();
    let rows = ParquetRecordBatchReaderBuilder::try_new(file).unwrap().build().unwrap().next();
    let rows = rows.unwrap().unwrap();
    let (wave, mel) = (rows["wave"].as_struct(), rows["mel"].as_struct());
    let stereo: Vec<_> =
        (0..8u8).flat_map(|n| [1.0, -1.0].map(|side| side * f32::from(n) / 16.0)).collect();
    assert_eq!(
        wave["values"].as_list::<i64>().value(100).as_primitive::<Float32Type>().values()[..],
        stereo
    );
    assert_eq!(
        wave["shape"].as_list::<i32>().value(100).as_primitive::<Int64Type>().values()[..],
        [8, 2]
    );
    assert_eq!(wave["values"].as_list::<i64>().value_length(299), 16_000);
    let last = |name| mel[name].as_primitive::<UInt32Type>().value(299);
    assert_eq!(
        (rows.num_rows(), mel.null_count(), last("rate"), last("hop")),
        (300, 200, 16_000, 160)
    );
}
