//! `wavefeed recipes`.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::json;
use wavefeed_sql::Recipe;

use super::print_json;

/// List the built-in recipes, show one, or copy one out to edit
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The recipe to show or copy
    name: Option<String>,
    /// Copy the recipe into this folder
    #[arg(short, long, value_name = "DIR", requires = "name", value_parser = super::args::local_path())]
    output: Option<PathBuf>,
    /// Print the result as one JSON object
    #[arg(long, conflicts_with = "output")]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  wavefeed recipes
  wavefeed recipes marblenet -o mine    # then use --recipe mine";

pub(super) fn run(args: Args) -> Result<()> {
    let recipes = match &args.name {
        Some(name) => vec![Recipe::find(name)?],
        None => Recipe::built_in().collect(),
    };
    if args.json {
        let describe = |recipe: &Recipe| {
            json!({
                "name": recipe.name(),
                "summary": summary(recipe),
                "build_sql": recipe.build_sql().ok(),
                "train_toml": recipe.train_toml(),
            })
        };
        return print_json(&json!({ "recipes": Vec::from_iter(recipes.iter().map(describe)) }));
    }
    for recipe in &recipes {
        match (&args.name, &args.output) {
            (None, _) => println!("{:<14} {}", recipe.name(), summary(recipe)),
            (Some(_), None) => {
                recipe.files().for_each(|(file, text)| println!("==> {file} <==\n{text}"))
            }
            (Some(_), Some(folder)) => copy(recipe, folder)?,
        }
    }
    Ok(())
}

/// The comment on the first line of the recipe's `build.sql`.
fn summary(recipe: &Recipe) -> &str {
    recipe
        .build_sql()
        .ok()
        .and_then(|sql| sql.lines().next()?.strip_prefix("--"))
        .unwrap_or_default()
        .trim()
}

fn copy(recipe: &Recipe, folder: &Path) -> Result<()> {
    if let Some(taken) =
        recipe.files().map(|(file, _)| folder.join(file)).find(|path| path.exists())
    {
        bail!("{} exists, and was left as it is; name another folder", taken.display());
    }
    for (file, text) in recipe.files() {
        let path = folder.join(file);
        let write = || {
            fs::create_dir_all(folder)
                .and_then(|()| File::create_new(&path)?.write_all(text.as_bytes()))
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
    }
    // A bare name would mean the built-in recipe, if there is one of that name.
    println!("Copied. Use it with --recipe {}", Path::new(".").join(folder).display());
    Ok(())
}
