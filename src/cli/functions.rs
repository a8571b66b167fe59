//! `wavefeed functions`.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use wavefeed_sql::suggestion;
use wavefeed_udfs::{Definition, FUNCTIONS, Group, Param};

use super::humanize::first_sentence;
use super::print_json;

/// List the SQL functions, or explain one
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The function to explain
    name: Option<String>,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  wavefeed functions
  wavefeed functions log_mel";

pub(super) fn run(args: Args) -> Result<()> {
    let mut functions: Vec<_> =
        FUNCTIONS.iter().copied().filter(|function| function.group != Group::Internal).collect();
    functions.sort_by_key(|function| function.group);
    if let Some(name) = &args.name {
        functions = vec![find(&functions, name)?];
    }
    if args.json {
        let functions: Vec<_> = functions.into_iter().map(to_json).collect();
        return print_json(&json!({ "functions": functions }));
    }
    match args.name {
        Some(_) => explain(functions[0]),
        None => list(&functions),
    }
    Ok(())
}

fn find(functions: &[&'static Definition], name: &str) -> Result<&'static Definition> {
    let found = functions.iter().find(|function| function.name.eq_ignore_ascii_case(name));
    found.copied().with_context(|| {
        let names: Vec<_> = functions.iter().map(|function| function.name).collect();
        let guess = suggestion(name, names.iter().copied());
        format!(
            "there is no function `{name}`; {guess}besides the standard SQL functions there are {}",
            names.join(", ")
        )
    })
}

fn list(functions: &[&Definition]) {
    let width = functions.iter().map(|function| function.name.len()).max().unwrap_or(0);
    for group in functions.chunk_by(|a, b| a.group == b.group) {
        println!("{:?}", group[0].group);
        for function in group {
            println!("  {:width$}  {}", function.name, first_sentence(function.doc));
        }
        println!();
    }
    println!("`wavefeed functions NAME` gives a function's arguments and an example.");
}

fn explain(function: &Definition) {
    println!("{}\n\n{}\n\nArguments:", function.signature(), function.doc);
    for param in arguments(function) {
        let need = match param.default() {
            Some(default) => format!(" [default: {default}]"),
            None if param.required => String::new(),
            None => " [optional]".into(),
        };
        println!("  {}: {}{need}\n      {}", param.name, param.takes(), param.doc);
    }
    println!("\nExample:\n  SELECT {} FROM manifest", function.example);
}

fn to_json(function: &Definition) -> Value {
    let argument = |param: &Param| {
        json!({
            "name": param.name,
            "takes": param.takes(),
            "required": param.required,
            "default": param.default(),
            "description": param.doc,
        })
    };
    json!({
        "name": function.name,
        "group": format!("{:?}", function.group),
        "signature": function.signature(),
        "summary": first_sentence(function.doc),
        "description": function.doc,
        "arguments": Vec::from_iter(arguments(function).map(argument)),
        "example": function.example,
    })
}

fn arguments(function: &Definition) -> impl Iterator<Item = &'static Param> {
    function.params().filter(|param| !param.hidden)
}
