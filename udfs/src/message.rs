//! Rewords DataFusion's and Arrow's errors for the author of the query.

use datafusion::common::Span;
use datafusion::error::DataFusionError;

/// The start of DataFusion's message for an unknown function.
pub(crate) const UNKNOWN_FUNCTION: &str = "Invalid function";

/// What precedes the call in DataFusion's message for arguments of the wrong types.
const NO_MATCH: &str = "No function matches the given name and argument types '";
/// Arrow's name for [`TENSOR`](wavefeed_tensor::TENSOR).
const TENSOR_NAME: &str = "BinaryView";

/// DataFusion's message, without the prefixes that name its internal stages.
pub(crate) fn describe(error: &DataFusionError) -> String {
    match error.find_root() {
        DataFusionError::Plan(problem) if problem.starts_with(UNKNOWN_FUNCTION) => {
            let span = error.diagnostic().and_then(|diagnostic| diagnostic.span);
            let position = span.map_or_else(String::new, |Span { start, .. }| {
                format!(" at line {}, column {}", start.line, start.column)
            });
            let problem = problem.replace(".\n", &format!("{position}. "));
            format!(
                "{problem} `wavefeed functions` lists those for audio, and your own need functions=[…] or --functions FILE.py"
            )
        }
        DataFusionError::NotImplemented(what) => {
            format!("this SQL is not supported: {}", without_debug_print(what))
        }
        DataFusionError::Internal(what) => format!(
            "the SQL engine failed on this query ({}); write it another way",
            without_debug_print(what)
        ),
        root => {
            let message = root.message();
            let call = message.split_once(NO_MATCH).and_then(|(_, call)| call.split_once('('));
            match call.filter(|(_, arguments)| arguments.contains(TENSOR_NAME)) {
                Some(("coalesce", _)) => "coalesce cannot mix a waveform or features with another type, or with a plain NULL".into(),
                Some((function, _)) => not_for_tensors(function),
                None if message.starts_with("Cannot coerce arithmetic") && message.contains(TENSOR_NAME) => not_for_tensors("arithmetic"),
                None => {
                    // The rest of the message only repeats the types and lists the signatures.
                    let problem = message.split(NO_MATCH).next().unwrap_or_default();
                    let problem = Some(problem.trim_end_matches(['.', ' '])).filter(|it| !it.is_empty());
                    problem.unwrap_or(&message).replace(TENSOR_NAME, "waveform or features")
                }
            }
        }
    }
}

pub(crate) fn not_for_tensors(operator: &str) -> String {
    format!(
        "{operator} cannot take a waveform or features; use a measure such as seconds(x) or rms_db(x), to_list(x) for the values, or another of `wavefeed functions`"
    )
}

/// Strips the Rust debug output, such as `Identifier(Ident { … })`, that ends some messages.
fn without_debug_print(message: &str) -> &str {
    let Some(brace) = message.find(" { ") else { return message };
    message[..brace].rsplit_once(' ').map_or("", |(words, _)| words.trim_end_matches(':'))
}
