//! No query overflows the stack or takes exponential time.

use std::thread;

use itertools::Itertools;
use wavefeed::arrow::util::display::array_value_to_string;
use wavefeed::{Dataset, FeedOptions, SqlError};

use super::source;
use crate::support::Scratch;

fn built() -> Scratch {
    let scratch = source();
    let recipe = "SELECT id, frames(audio) AS n, decode_audio(audio) AS wave FROM manifest";
    scratch.build(&["m.jsonl", "d.lance", "--sql", recipe]);
    scratch
}

/// The first value of a query, which also runs as a feed, on a thread with Rust's default stack.
fn answer(scratch: &Scratch, query: String) -> Result<String, SqlError> {
    let dataset = Dataset::open(scratch.path("d.lance"), None).unwrap();
    let run = move || {
        let value = array_value_to_string(dataset.sql(&query)?.collect_all()?.column(0), 0)?;
        let options = FeedOptions { batch_size: Some(1), ..FeedOptions::default() };
        dataset.feed(&query, &options)?.epoch().try_for_each(|batch| batch.map(drop))?;
        Ok(value)
    };
    thread::Builder::new().stack_size(2 << 20).spawn(run).unwrap().join().unwrap()
}

fn chain(count: usize, link: &str, term: impl Fn(usize) -> String) -> String {
    (0..count).map(term).join(link)
}

/// `x` from the last of so many steps, each of which makes its `x` from that of the one before.
fn steps(count: usize, step: &str, rest: &str) -> String {
    let steps = chain(count, ", ", |k| format!("s{} AS (SELECT {step} AS x FROM s{k})", k + 1));
    format!(
        "WITH s0 AS (SELECT nullif(n, 8) AS x FROM clips), {steps} SELECT x FROM s{count} {rest}"
    )
}

fn nested(depth: usize, call: &str, innermost: &str) -> String {
    (0..depth).fold(innermost.to_owned(), |inner, _| call.replace('_', &inner))
}

#[test]
fn long_and_deep_queries_work() {
    let scratch = built();
    let ors = chain(3000, " OR ", |k| format!("n = {}", k + 15_000));
    let ands = chain(3000, " AND ", |k| format!("n <> {k}"));
    for (query, expected) in [
        (format!("SELECT id FROM clips WHERE {ors}"), "tone"),
        (format!("SELECT id FROM clips WHERE {ands}"), "tone"),
        (format!("SELECT id FROM clips WHERE NOT ({ors})"), "ramp"),
        (format!("SELECT ({ors} OR NULL) IS NULL FROM clips"), "true"),
        (format!("SELECT {} FROM clips", chain(490, " + ", |_| "peak(wave)".into())), "214.375"),
        (chain(300, " UNION ALL ", |k| format!("SELECT {k} AS id")), "0"),
        (format!("SELECT {} FROM clips", nested(40, "coalesce(_, 7)", "nullif(n, 8)")), "7"),
        (format!("SELECT {} FROM clips", nested(20, "abs(ifnull(_, -7))", "nullif(n, 8)")), "7"),
        (
            format!("SELECT frames({}) FROM clips", nested(20, "mono(coalesce(_, wave))", "wave")),
            "8",
        ),
        (format!("SELECT {} FROM clips", nested(40, "choice(_)", "n")), "8"),
        (steps(60, "coalesce(x + 1, 0)", "WHERE x < 100"), "59"),
    ] {
        assert_eq!(answer(&scratch, query.clone()).unwrap(), expected, "{query:.200}");
    }
}

#[test]
fn deeper_ones_are_refused_with_the_limit() {
    let scratch = built();
    let long = |link| chain(50_000, link, |_| "n".into());
    let doubled = chain(40, ", ", |k| format!("s{} AS (FROM s{k} UNION ALL FROM s{k})", k + 1));
    for (query, limit) in [
        (format!("SELECT {} FROM clips", long("+")), "500 operations"),
        (format!("SELECT {} FROM clips", long("||")), "500 operations"),
        (format!("SELECT {} FROM WHERE (", long(" OR ")), "does not parse"),
        (format!("SELECT n{} FROM clips", "::INT".repeat(50_000)), "500 operations"),
        (format!("SELECT n::INT{} FROM clips", "[]".repeat(50_000)), "500 operations"),
        (format!("SELECT {} FROM clips", nested(200, "abs(_)", "n")), "50 levels"),
        (format!("SELECT {}", long(" UNION ALL SELECT ")), "1000 unions"),
        (format!("SELECT 1 FROM {}", long(" CROSS JOIN ")), "1000 unions"),
        (steps(300, "x + 1 + 1", ""), "500 operations"),
        (steps(40, "x + x", "WHERE x > 0 GROUP BY x"), "use the last one twice"),
        (format!("WITH s0 AS (FROM clips), {doubled} FROM s40"), "10000 times"),
    ] {
        let error = answer(&scratch, query.clone()).unwrap_err().to_string();
        assert!(error.contains(limit), "{query:.200}: {error:.300}");
    }
}
