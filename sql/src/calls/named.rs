//! Parses columns that are given apart from any query.

use datafusion::sql::sqlparser::ast::SelectItem;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::{parse_shallow, syntax_error};
use crate::error::{Result, refuse};

/// The name and the text of each column in a list such as `rms_db(wave) AS level, peak(wave) AS peak`.
pub fn named_expressions(sql: &str) -> Result<Vec<(String, String)>> {
    let parse = || {
        let mut parser = Parser::new(&GenericDialect).try_with_sql(sql)?;
        let columns = parser.parse_projection()?;
        parser.expect_token(&Token::EOF).map(|_| columns)
    };
    let named = |column: &SelectItem| match column {
        SelectItem::ExprWithAlias { alias, .. } if alias.quote_style.is_some() => {
            Ok((alias.value.clone(), column.to_string()))
        }
        SelectItem::ExprWithAlias { alias, .. } => {
            Ok((alias.value.to_ascii_lowercase(), column.to_string()))
        }
        _ => refuse(format!("an added column needs a name, as in \"{column} AS name\"")),
    };
    parse_shallow(sql, || parse().map_err(syntax_error))?.iter().map(named).collect()
}
