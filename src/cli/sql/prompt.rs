//! Reads queries from a terminal, one after another.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use rustyline::error::ReadlineError;
use rustyline::history::{FileHistory, History};
use rustyline::{Behavior, CompletionType, Config, Editor};
use signal_hook::consts::SIGINT;
use wavefeed_sql::{Session, statements};

use super::editor::{SqlHelper, is_quit};
use super::printer::Printer;
use crate::cli::{terminal, warn};

const GREETING: &str = "\
End a query with ; and explore with SHOW TABLES; or DESCRIBE name;
Tab completes, Ctrl-R searches earlier queries, Ctrl-C cancels one, and Ctrl-D exits.";

pub(super) fn run(session: &mut Session, printer: &Printer) -> Result<()> {
    let config = Config::builder()
        .behavior(Behavior::PreferTerm)
        .completion_type(CompletionType::List)
        .max_history_size(1000)?
        .build();
    let (mut history, mut file) = (FileHistory::with_config(&config), history_file());
    if let Some(path) = &file {
        // The file does not exist on first use, and the prompt works without history.
        let _ = history.load(path);
    }
    signal_hook::flag::register(SIGINT, Arc::clone(&printer.cancelled))?;
    eprintln!("{GREETING}");
    loop {
        // An editor handles SIGINT while it exists, so it is dropped before a query runs.
        let mut editor = Editor::with_history(config.clone(), history)?;
        editor.set_helper(Some(SqlHelper(session.names()?)));
        let typed = editor.readline("sql> ");
        history = std::mem::take(editor.history_mut());
        drop(editor);

        let text = match typed {
            Ok(text) if !is_quit(&text) => text,
            Ok(_) | Err(ReadlineError::Eof) => return Ok(()),
            Err(ReadlineError::Interrupted) => continue,
            Err(error) => return Err(error.into()),
        };
        history.add(text.trim())?;
        if let Some(Err(error)) = file.as_ref().map(|path| history.append(path)) {
            warn(format!("the query history cannot be saved: {error}"));
            file = None;
        }
        printer.cancelled.store(false, Relaxed);
        let queries = statements(&text).unwrap_or_else(|| vec![&text]);
        if let Err(error) = queries.iter().try_for_each(|query| printer.execute(session, query)) {
            if printer.cancelled.load(Relaxed) {
                // The terminal has echoed ^C on this line.
                eprintln!();
            }
            terminal::print_error(&error);
        }
    }
}

fn history_file() -> Option<PathBuf> {
    let given = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|p| p.is_absolute());
    let folder =
        given.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("wavefeed");
    std::fs::create_dir_all(&folder).ok()?;
    Some(folder.join("history"))
}
