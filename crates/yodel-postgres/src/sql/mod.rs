//! PostgreSQL's text: tokens, statements, syntax trees and quoting. It knows no catalog.

mod lexer;
mod parse;
mod quote;
mod split;

pub use lexer::{Lexer, Token, TokenKind};
pub use parse::{MAX_DEPTH, SyntaxError, parse, too_deep};
pub use quote::{qualified, quote_body, quote_ident, quote_literal};
pub use split::{Script, split};
