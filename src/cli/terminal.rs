//! The command's output. Control characters in data are escaped before they reach a terminal, and
//! the command exits quietly when its pipe is closed.

use std::io::{self, BufWriter, IsTerminal, Write, stdout};

use itertools::Itertools;
use signal_hook::consts::SIGPIPE;
use signal_hook::low_level::emulate_default_handler;
use wavefeed_sql::printable;

/// Shadows the standard `print!`, which panics on a closed pipe.
macro_rules! print {
    ($($text:tt)*) => { $crate::cli::terminal::print(format_args!($($text)*)) };
}

macro_rules! println {
    () => { print!("\n") };
    ($($text:tt)*) => { print!("{}\n", format_args!($($text)*)) };
}

/// The first byte of U+0080 to U+00BF in UTF-8. The second byte equals the code point.
const LATIN_LEAD: u8 = 0xc2;

/// Stdout: verbatim for a file or a pipe, and with control characters escaped for a terminal.
pub(super) fn results() -> Box<dyn Write + Send> {
    let out = BufWriter::new(Stdout);
    match stdout().is_terminal() {
        true => Box::new(Escaping { out, after_lead: false }),
        false => Box::new(out),
    }
}

pub(super) fn print(text: std::fmt::Arguments<'_>) {
    if let Err(error) = Stdout.write_fmt(text) {
        eprintln!("error: cannot write the result: {error}");
        std::process::exit(1);
    }
}

pub(super) fn print_json(result: &impl serde::Serialize) -> anyhow::Result<()> {
    let mut out = results();
    writeln!(out, "{}", serde_json::to_string(result)?)?;
    Ok(out.flush()?)
}

pub(super) fn warn(warning: impl AsRef<str>) {
    eprintln!("warning: {}", printable(warning.as_ref()));
}

/// Prints on stderr how sources were read. A job with a source for each shard gets a few lines.
pub(super) fn print_detected(lines: &[String]) {
    const SHOWN: usize = 6;
    lines.iter().take(SHOWN).for_each(|line| eprintln!("{}", printable(line)));
    if lines.len() > SHOWN {
        eprintln!("… and more sources");
    }
}

/// Prints an error, which may have several lines, on stderr.
pub(super) fn print_error(error: &anyhow::Error) {
    eprintln!("error: {}", printable_lines(&format!("{error:#}")));
}

pub(super) fn printable_lines(text: &str) -> String {
    text.lines().map(printable).join("\n")
}

/// Emulates `SIGPIPE` for stdout only. With the default handler for the whole process, a closed
/// socket would also kill a scheduler or a build on S3.
struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        stdout().write(bytes).inspect_err(end_if_closed)
    }

    fn flush(&mut self) -> io::Result<()> {
        stdout().flush().inspect_err(end_if_closed)
    }
}

fn end_if_closed(error: &io::Error) {
    if error.kind() == io::ErrorKind::BrokenPipe {
        // If this fails, the error is reported like any other.
        let _ = emulate_default_handler(SIGPIPE);
    }
}

/// Escapes all control characters except newline as JSON does, so JSON output keeps its value.
struct Escaping<W> {
    out: W,
    after_lead: bool,
}

impl<W: Write> Write for Escaping<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for &byte in bytes {
            match (std::mem::replace(&mut self.after_lead, byte == LATIN_LEAD), byte) {
                (_, LATIN_LEAD) => {}
                (true, 0x80..=0x9f) | (false, 0..=9 | 11..=0x1f | 0x7f) => {
                    write!(self.out, "\\u{byte:04x}")?
                }
                (true, _) => self.out.write_all(&[LATIN_LEAD, byte])?,
                (false, _) => self.out.write_all(&[byte])?,
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
