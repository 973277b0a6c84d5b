//! ClickHouse's text: tokens, statements and quoting. It knows no catalog.

mod cursor;
mod head;
mod lexer;
mod name;
mod split;

pub use cursor::{Cursor, MAX_DEPTH, Parsed, SyntaxError, balanced};
pub use head::{EngineClause, Head, Kind, Verb};
pub use lexer::{Lexer, Token, TokenKind, tokenize};
pub use name::{Name, quote_ident, quote_literal};
pub use split::split;
