//! Splits interactive input into statements.

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, Tokenizer};

/// The statements in a text, or `None` if the last one lacks its `;`. A `;` in quotes or in a
/// comment does not end a statement.
pub fn statements(text: &str) -> Option<Vec<&str>> {
    let tokens = match Tokenizer::new(&GenericDialect, text).tokenize_with_location() {
        Ok(tokens) => tokens,
        Err(error) if ["Unterminated", "EOF"].iter().any(|open| error.message.contains(open)) => {
            return None;
        }
        // More lines would not fix this error, so let the parser report it.
        Err(_) => return Some(vec![text]),
    };
    let (mut statements, mut start, mut is_open) = (Vec::new(), 0, false);
    for token in tokens {
        match token.token {
            Token::Whitespace(_) => {}
            Token::SemiColon => {
                let end = offset(text, token.span.start);
                statements.extend(is_open.then(|| text[start..end].trim()));
                (start, is_open) = (end + 1, false);
            }
            _ => is_open = true,
        }
    }
    (!is_open).then_some(statements)
}

/// The byte offset of a line and column, which count from one.
fn offset(text: &str, Location { line, column }: Location) -> usize {
    let above: usize = text.split_inclusive('\n').take(line as usize - 1).map(str::len).sum();
    above + text[above..].chars().take(column as usize - 1).map(char::len_utf8).sum::<usize>()
}
