//! DataFusion's and Arrow's errors, in words for whoever wrote the query.

use datafusion::common::Span;
use datafusion::error::DataFusionError;

/// How DataFusion begins its message for a function that it does not have.
pub(crate) const UNKNOWN_FUNCTION: &str = "Invalid function";

/// Arrow's name for [`TENSOR`](crate::TENSOR).
const TENSOR_NAME: &str = "BinaryView";

/// DataFusion's message without the layers that name its own stages.
pub(crate) fn describe(error: &DataFusionError) -> String {
    match error.find_root() {
        DataFusionError::Plan(problem) if problem.starts_with(UNKNOWN_FUNCTION) => {
            let span = error.diagnostic().and_then(|diagnostic| diagnostic.span);
            let place = span.map_or_else(String::new, |Span { start, .. }| {
                format!(" at line {}, column {}", start.line, start.column)
            });
            let problem = problem.replace(".\n", &format!("{place}. "));
            format!("{problem} `wavefeed functions` lists those for audio")
        }
        DataFusionError::NotImplemented(what) => format!("this SQL is not supported: {what}"),
        root => root.message().replace(TENSOR_NAME, "waveform or features"),
    }
}
