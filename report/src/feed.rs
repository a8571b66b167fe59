//! A few rows of a feed, before and after its query.

use std::collections::BTreeMap;

use arrow::array::ArrayRef;
use arrow::util::display::array_value_to_string;
use serde::Serialize;
use wavefeed_sql::{FeedPlan, FeedSpec, Session};

use crate::error::{ReportError, Result};
use crate::gallery::{PREVIEWS, fields};
use crate::preview::Preview;
use crate::sample;

/// Kept small, since each row has at least two previews: before and after.
const MAX_ROWS: usize = 4;

/// What a feed's query does to some of its rows.
#[derive(Debug, Serialize)]
pub(crate) struct FeedView {
    sql: String,
    /// How many rows the query selects.
    selected: usize,
    rows: Vec<Row>,
}

#[derive(Debug, Default, Serialize)]
struct Row {
    id: String,
    fields: Vec<(String, String)>,
    changes: Vec<Change>,
    /// Why the query failed on this row.
    problem: Option<String>,
}

/// Input values of the query, and the output columns computed from them.
#[derive(Debug, Serialize)]
struct Change {
    before: Vec<Preview>,
    after: Vec<Preview>,
}

impl FeedView {
    /// Runs the program that a feed would run, on up to `count` rows.
    pub(crate) fn of(session: &mut Session, feed: &FeedSpec, count: usize) -> Result<Self> {
        let plan = (session.plan_feed(&feed.sql, feed.options.seed))
            .map_err(|error| ReportError::Feed(error.to_string()))?;
        let selected = plan.rows();
        let chosen =
            sample::choose((0..selected as u64).map(u64::to_le_bytes), count.clamp(1, MAX_ROWS));
        let rows: Vec<_> =
            chosen.into_iter().map(|row| Row::of(session, &plan, row)).collect::<Result<_>>()?;
        match rows.first() {
            None => Err(ReportError::Feed("its query selects no rows".into())),
            Some(Row { id, problem: Some(problem), .. })
                if rows.iter().all(|row| row.problem.is_some()) =>
            {
                Err(ReportError::Feed(format!("row {id}: {problem}")))
            }
            Some(_) => Ok(Self { sql: feed.sql.trim().to_owned(), selected, rows }),
        }
    }
}

impl Row {
    fn of(session: &mut Session, plan: &FeedPlan, row: usize) -> Result<Self> {
        let ((inputs, id), outputs) = (plan.row(row)?, plan.program.outputs());
        let id = match id {
            Some(id) => array_value_to_string(&id, 0)?,
            None => format!("number {}", row + 1),
        };
        let values = match plan.program.run(&inputs, &Vec::from_iter(0..outputs.len())) {
            Ok(values) => values,
            Err(error) => {
                return Ok(Self { id, problem: Some(error.to_string()), ..Self::default() });
            }
        };
        let (shown, plain): (Vec<_>, Vec<_>) =
            outputs.iter().zip(&values).partition(|(_, value)| Preview::shows(value));

        let mut by_inputs = BTreeMap::<Vec<usize>, Vec<(&str, &ArrayRef)>>::new();
        for (output, value) in shown.into_iter().take(PREVIEWS) {
            let read = output.inputs.iter().filter(|&&input| Preview::shows(inputs.column(input)));
            by_inputs.entry(read.copied().collect()).or_default().push((&output.name, value));
        }
        let mut changes = Vec::new();
        for (read, made) in by_inputs {
            let read = read.into_iter().map(|input| ("", inputs.column(input))).collect();
            changes
                .push(Change { before: previews(session, read)?, after: previews(session, made)? });
        }
        let plain = plain.into_iter().map(|(output, value)| (output.name.as_str(), value));
        let fields = fields(plain.filter(|(name, _)| *name != "id").collect())?;
        Ok(Self { id, fields, changes, problem: None })
    }
}

fn previews(session: &mut Session, values: Vec<(&str, &ArrayRef)>) -> Result<Vec<Preview>> {
    values.into_iter().filter_map(|(name, x)| Preview::of(session, name, x).transpose()).collect()
}
