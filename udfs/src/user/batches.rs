//! Calls a user's function on batches of like lengths, and traces each failure to its row.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;
use std::{panic, thread};

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::compute::{cast, concat};
use arrow::datatypes::{DataType, UInt64Type};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{ColumnarValue, Expr};
use wavefeed_files::locked;
use wavefeed_tensor::{AudioColumn, Fault, tensor_at};

use super::memo::{self, Outcome};
use super::value::into_array;
use super::{Chunks, Registered, Row, Value};
use crate::function::{Arguments, Collected, FunctionError, Results, draw_seed};
use crate::program::with_chunks;
use crate::{Context, Error, Fatal, Result};

/// Computes `count` rows. `nanoseconds` gains the time in the function, without the wait for it.
/// With a `chain`, the first argument is a reference, and the function gets those calls on it.
pub(crate) fn call_in_batches(
    user: &Registered,
    chain: Option<&Expr>,
    context: &Context,
    nanoseconds: &AtomicU64,
    args: &[ColumnarValue],
    count: usize,
) -> Result<ArrayRef> {
    let (name, parameters) = (user.definition.name, &user.declaration.parameters);
    let mut columns = args.iter().map(|it| it.to_array(count)).collect::<Result<Vec<_>, _>>()?;
    for (column, parameter) in columns.iter_mut().zip(parameters).skip(chain.is_some().into()) {
        *column = cast(column, &parameter.kind.data_type()).map_err(DataFusionError::from)?;
    }
    // Calls on the same reference differ by their chains.
    let label = chain.map_or_else(|| name.to_owned(), |chain| format!("{name} {chain}"));
    let returns = user.declaration.returns.data_type();
    let null = Outcome::Value(new_null_array(&returns, 1));
    let known = |row| {
        let mut given = parameters.iter().zip(&columns);
        match given.any(|(parameter, column)| !parameter.takes_null() && column.is_null(row)) {
            true => Some(null.clone()),
            false => memo::recall(&label, &columns, row),
        }
    };
    let outcomes = (0..count).map(known).collect();
    let mut calls = Calls { user, chain, context, nanoseconds, columns, returns, outcomes };
    if !memo::is_probing() {
        let finished = calls.run_all();
        memo::remember(label, &calls.columns, &calls.outcomes);
        finished?;
    }
    calls.into_column()
}

struct Calls<'a> {
    user: &'a Registered,
    chain: Option<&'a Expr>,
    context: &'a Context,
    nanoseconds: &'a AtomicU64,
    columns: Vec<ArrayRef>,
    returns: DataType,
    outcomes: Vec<Option<Outcome>>,
}

impl Calls<'_> {
    /// Computes the rows that have no outcome, the longest first.
    fn run_all(&mut self) -> Result<()> {
        let batching = self.user.batching;
        let mut open: Vec<_> =
            (0..self.outcomes.len()).filter(|&row| self.outcomes[row].is_none()).collect();
        if batching.is_batched() {
            open.sort_by_cached_key(|&row| {
                std::cmp::Reverse((self.seconds(row).to_bits(), self.length(row)))
            });
        }
        let mut rest = open.as_slice();
        while let Some(&longest) = rest.first() {
            let size = batching.rows(self.seconds(longest)).min(rest.len());
            self.run(&rest[..size])?;
            rest = &rest[size..];
        }
        Ok(())
    }

    /// Computes one batch, and fails on a fatal error.
    fn run(&mut self, rows: &[usize]) -> Result<()> {
        let results = match (self.call(rows)?, rows) {
            (Ok(results), _) => results,
            (Err(error), [_]) => vec![Err(error)],
            (Err(FunctionError::Reject(_)), _) => {
                return rows.chunks(rows.len().div_ceil(2)).try_for_each(|half| self.run(half));
            }
            (Err(FunctionError::Fatal(cause)), _) => {
                let (message, mut culprit) = (cause.to_string(), rows);
                for row in rows.chunks(1) {
                    if self.call(row)?.is_err_and(|alone| alone.to_string() == message) {
                        culprit = row;
                        break;
                    }
                }
                return Err(self.fail(culprit, cause));
            }
        };
        let mut failure = None;
        for (&row, result) in rows.iter().zip(results) {
            match result {
                Ok(value) => self.outcomes[row] = Some(Outcome::Value(value)),
                Err(FunctionError::Reject(Fault::Invalid(reason))) => {
                    self.outcomes[row] = Some(Outcome::Rejected(reason))
                }
                // Only `reject` makes a reject. Any other fault, such as an outage, is not the row's.
                Err(FunctionError::Reject(fault)) => {
                    failure = failure.or(Some(self.fail(&[row], Arc::new(fault))))
                }
                Err(FunctionError::Fatal(cause)) => {
                    failure = failure.or(Some(self.fail(&[row], cause)))
                }
            }
        }
        failure.map_or(Ok(()), Err)
    }

    fn fail(&mut self, rows: &[usize], cause: Arc<dyn std::error::Error + Send + Sync>) -> Error {
        let fatal = Fatal { function: self.user.definition.name, rows: rows.len(), cause };
        rows.iter().for_each(|&row| self.outcomes[row] = Some(Outcome::Fatal(fatal.clone())));
        Error::Fatal(fatal)
    }

    /// Reads the rows' arguments, waits for the function to be free, and calls it once.
    fn call(&self, rows: &[usize]) -> Result<Result<RowResults, FunctionError>> {
        let mut read = self.read(rows).map_err(|fault| self.user.definition.fail(fault))?;
        if !self.user.takes_chunks {
            return self.call_with(read);
        }
        let first = std::mem::replace(&mut read[0].values[0], Value::Null);
        let call = |first| {
            read[0].values[0] = first;
            self.call_with(read)
        };
        let audio = AudioColumn::new(&self.columns[0]).and_then(|column| column.get(rows[0]));
        match (self.chain.zip(audio), first) {
            (Some((chain, audio)), _) => {
                with_chunks(chain, audio, self.context, |chunks| call(Value::Chunks(chunks)))?
            }
            (None, Value::Tensor(whole)) => call(Value::Chunks(Chunks::of_one(whole))),
            (None, null) => call(null),
        }
    }

    fn call_with(&self, rows: Vec<Row>) -> Result<Result<RowResults, FunctionError>> {
        let (Self { user, context, .. }, count) = (self, rows.len());
        let arguments = Arguments { context, columns: &[], count, returns: &self.returns, rows };
        let turn = (!user.batching.concurrent).then(|| locked(&user.turn));
        if context.is_stopped() {
            return Err(Error::Stopped);
        }
        let started = Instant::now();
        let results = match turn.is_some() && user.function.may_use_rayon() {
            true => thread::scope(|scope| scope.spawn(|| user.function.call(arguments)).join())
                .unwrap_or_else(|cause| panic::resume_unwind(cause)),
            false => user.function.call(arguments),
        };
        self.nanoseconds.fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
        drop(turn);
        Ok(results.and_then(|results| self.check(results, count)))
    }

    fn read(&self, rows: &[usize]) -> Result<Vec<Row>, Fault> {
        let (own, draw) = self.columns.split_at(self.user.declaration.parameters.len());
        let packs = self.context.packs();
        let stored = |row| own.iter().filter_map(move |column| tensor_at(column, row)?.payload());
        let _prefetched = packs.prefetch(rows.iter().flat_map(|&row| stored(row)));
        let read = |&row: &usize| {
            let values = own.iter().map(|column| Value::read(column, row, packs));
            let seed = match draw {
                [names, keys] => {
                    let name = names.as_string_opt::<i32>().map_or("", |names| names.value(row));
                    let keys = keys.as_primitive_opt::<UInt64Type>().filter(|it| it.is_valid(row));
                    Some(draw_seed(name, keys.map(|keys| keys.value(row)))?)
                }
                _ => None,
            };
            Ok(Row { values: values.collect::<Result<_, _>>()?, seed })
        };
        rows.iter().map(read).collect()
    }

    /// Converts each result to an array of one value. A result of the wrong type is fatal.
    fn check(&self, results: Results, count: usize) -> Result<RowResults, FunctionError> {
        let convert = |value| {
            into_array(vec![value], &self.user.declaration.returns)
                .map_err(|fault| FunctionError::fatal(format!("its result is wrong: {fault}")))
        };
        let results: RowResults = match results.0 {
            Collected::Rows(rows) => rows.into_iter().map(|row| convert(row?)).collect(),
            Collected::Column(all) => (0..all.len()).map(|row| Ok(all.slice(row, 1))).collect(),
        };
        match results.len() {
            given if given == count => Ok(results),
            _ => Err(FunctionError::fatal("it must return one result for each row of its batch")),
        }
    }

    /// The duration of a row's longest tensor.
    fn seconds(&self, row: usize) -> f64 {
        let tensors = self.columns.iter().filter_map(|column| tensor_at(column, row));
        tensors.map(|tensor| tensor.format().seconds()).fold(0.0, f64::max)
    }

    /// The length of a row that has no time axis.
    fn length(&self, row: usize) -> usize {
        let length = |column: &ArrayRef| match column.as_string_opt::<i32>() {
            Some(texts) => texts.value(row).len(),
            None => tensor_at(column, row).map_or(0, |tensor| tensor.format().frames),
        };
        self.columns.iter().map(length).sum()
    }

    fn into_column(self) -> Result<ArrayRef> {
        let mut arrays = Vec::new();
        for outcome in &self.outcomes {
            match outcome.as_ref().ok_or(Error::Deferred)? {
                Outcome::Value(array) => arrays.push(array.as_ref()),
                Outcome::Rejected(why) => {
                    return Err(self.user.definition.fail(Fault::invalid(why)));
                }
                Outcome::Fatal(fatal) => return Err(Error::Fatal(fatal.clone())),
            }
        }
        match arrays.is_empty() {
            true => Ok(new_null_array(&self.returns, 0)),
            false => Ok(concat(&arrays).map_err(DataFusionError::from)?),
        }
    }
}

type RowResults = Vec<Result<ArrayRef, FunctionError>>;
