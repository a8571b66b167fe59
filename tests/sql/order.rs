//! Every query has one order.

use std::process::Command;

use itertools::Itertools;
use serde_json::json;

use super::source;
use crate::support::{Run, Scratch};

/// Enough rows for several batches in each input, so that the inputs could race.
const HALVES: &str =
    "(SELECT value AS n FROM range(0, 20000) UNION ALL SELECT value FROM range(20000, 40000))";

fn csv(scratch: &Scratch, query: &str) -> String {
    scratch.run(&["sql", "m.jsonl", query, "--format", "csv"]).ok()
}

#[test]
fn a_union_gives_its_inputs_one_after_another() {
    let (scratch, counted) = (source(), format!("n\n{}\n", (0..40_000).join("\n")));
    for query in [
        "SELECT n FROM {}",
        "SELECT DISTINCT n FROM {}",
        "SELECT n FROM {} GROUP BY n",
        "SELECT unnest(array_agg(n)) AS n FROM {}",
        "SELECT min(n) OVER (PARTITION BY n) AS n FROM {}",
        "SELECT row_number() OVER () - 1 + 0 * n AS n FROM {}",
    ] {
        let rows = csv(&scratch, &query.replace("{}", HALVES)).replace(".0", "");
        assert!(rows == counted, "{query}");
    }
}

#[test]
fn distinct_aggregates_list_values_as_they_first_appear() {
    let values = "(SELECT CAST(value * 7 % 11 AS VARCHAR) AS v, value FROM range(30) \
                  UNION ALL SELECT 'last', 30)";
    let expected = (0..11).map(|n| (n * 7 % 11).to_string()).chain(["last".into()]).collect_vec();
    let scratch = source();
    for (over, rest) in [("", ", count(DISTINCT value) AS n"), ("OVER ()", "")] {
        let query = format!(
            "SELECT array_agg(DISTINCT v) {over} AS list, string_agg(DISTINCT v, ' ') {over} AS text {rest} FROM {values}"
        );
        let row = &scratch.sql("m.jsonl", &query)[0];
        assert_eq!((&row["list"], &row["text"]), (&json!(expected), &json!(expected.join(" "))));
    }
}

#[test]
fn other_processes_and_fewer_cores_give_the_same_rows() {
    let scratch = source();
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status.split("Cpus_allowed_list:").nth(1).unwrap().trim_start();
    let core = allowed.split(|c: char| !c.is_ascii_digit()).next().unwrap();
    for query in [
        "SELECT n, value FROM range(0, 80000, 7) FULL JOIN {} ON n = value",
        "SELECT n, value FROM range(0, 80000, 7) LEFT JOIN {} ON n = value ORDER BY value % 3",
        "SELECT n FROM {} ORDER BY n % 5 LIMIT 100",
        "SELECT sum(DISTINCT 1 / (n + 1.0)), avg(DISTINCT sqrt(n)), sum(sqrt(n)) FROM {}",
        "WITH RECURSIVE r AS (SELECT n FROM {} WHERE n % 999 = 0 UNION ALL \
         SELECT n + k FROM r, (SELECT 30000 AS k UNION ALL SELECT 30001) WHERE n < 60000) SELECT * FROM r",
        "SELECT a.value, b.value AS other, peak(gain(decode_audio('ramp.wav'), a.value)) \
         FROM range(9) a CROSS JOIN range(9) b",
        "SHOW TABLES",
    ] {
        let query = query.replace("{}", HALVES);
        let on_one_core = Command::new("taskset")
            .args(["-c", core, env!("CARGO_BIN_EXE_wavefeed"), "sql", "m.jsonl", &query])
            .args(["--format", "csv"])
            .current_dir(scratch.path(""))
            .output();
        let first = Run::from(on_one_core.unwrap()).ok();
        assert!((0..3).all(|_| csv(&scratch, &query) == first), "{query}");
    }
}
