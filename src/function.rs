//! Your own functions in SQL. A build caches their results as it does those of built-in functions.
//!
//! ```no_run
//! use wavefeed::function::{
//!     Arguments, Elements, FunctionError, Parameter, Results, Row, Signature, Type, Value,
//! };
//! use wavefeed::{BuildRequest, Dataset, Function, Functions, Input, Progress, Recipe, Source};
//!
//! struct Crossings;
//!
//! impl Function for Crossings {
//!     fn signature(&self) -> Signature {
//!         Signature::new("crossings", [Parameter::new("x", Type::Tensor)], Type::Integer)
//!     }
//!
//!     // Change this whenever the results change, or the stored cells go stale.
//!     fn fingerprint(&self) -> String {
//!         "1".into()
//!     }
//!
//!     fn call(&self, rows: Arguments<'_>) -> Result<Results, FunctionError> {
//!         let count = |row: Row| {
//!             if let [Value::Tensor(x)] = &row.values[..]
//!                 && let Elements::Floats(samples) = &x.values
//!             {
//!                 let crossings = samples.windows(2).filter(|pair| pair[0] * pair[1] < 0.0);
//!                 return Ok(Value::Integer(crossings.count() as i64));
//!             }
//!             Err(FunctionError::fatal("it takes a waveform, not tokens"))
//!         };
//!         Ok(rows.into_iter().map(count).collect())
//!     }
//! }
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let sql = "SELECT id, w, crossings(w) AS n FROM (SELECT id, mono(decode_audio(audio)) AS w FROM manifest)";
//! let request = BuildRequest {
//!     dataset: "speech.lance".into(),
//!     sources: vec![Input::Path(Source { path: "audio/".into(), split: None })],
//!     recipe: Some(Recipe::from_sql(sql)),
//!     functions: Functions::default().with(Crossings)?,
//!     ..BuildRequest::default()
//! };
//! wavefeed::build(&request, &Progress::default())?;
//!
//! let dataset = Dataset::open("speech.lance", None)?.with_function(Crossings)?;
//! dataset.sql("SELECT id, crossings(speed(w, 1.1)) FROM clips")?.collect_all()?;
//! # Ok(())
//! # }
//! ```

pub use wavefeed_udfs::{
    Arguments, Batching, Chunks, Elements, Error, FunctionError, Parameter, Results, Row,
    Signature, TensorValue, Type, Value,
};
