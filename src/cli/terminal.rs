//! Keeps the control characters in data from steering a terminal.

use std::io::{self, BufWriter, IsTerminal, Write, stdout};

use itertools::Itertools;
use wavefeed_sql::printable;

/// The first byte of U+0080 to U+00BF in UTF-8. The second is the character's number.
const LATIN_LEAD: u8 = 0xc2;

/// Stdout: verbatim for a file or a pipe, and with control characters escaped for a terminal.
pub(super) fn results() -> Box<dyn Write + Send> {
    let out = BufWriter::new(stdout());
    match stdout().is_terminal() {
        true => Box::new(Escaping { out, after_lead: false }),
        false => Box::new(out),
    }
}

/// Prints an error, which may have several lines, on stderr.
pub(super) fn print_error(error: &anyhow::Error) {
    eprintln!("error: {}", printable_lines(&format!("{error:#}")));
}

pub(super) fn printable_lines(text: &str) -> String {
    text.lines().map(printable).join("\n")
}

/// Writes every control character but the newline as JSON would, which keeps JSON the same value.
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
