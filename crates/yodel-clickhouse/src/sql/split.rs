//! Cuts a file into statements.

use std::ops::Range;

use super::Lexer;

/// Each statement from its first token to its last, without the `;`. Nothing is parsed.
pub fn split(text: &str) -> Vec<Range<usize>> {
    let mut statements = Vec::new();
    let mut open: Option<Range<usize>> = None;
    for token in Lexer::new(text) {
        if token.is(";") {
            statements.extend(open.take());
        } else {
            open.get_or_insert(token.start..0).end = token.end();
        }
    }
    statements.extend(open);
    statements
}
