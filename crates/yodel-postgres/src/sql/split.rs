//! Cuts a file into statements where psql would.

use std::ops::Range;

use super::{Lexer, Token};

#[derive(Debug, Default)]
pub struct Script {
    /// Each from its first token to its last, without the `;`.
    pub statements: Vec<Range<usize>>,
    /// psql's own commands, each from its backslash to the end of its line.
    pub commands: Vec<Range<usize>>,
}

/// Finds the statements without parsing them. The rows after `COPY … FROM stdin` are skipped.
pub fn split(text: &str) -> Script {
    let mut script = Script::default();
    let mut lexer = Lexer::new(text);
    let mut open: Option<Open> = None;
    while let Some(token) = lexer.next() {
        if token.is("\\") {
            let length = lexer.rest_of_line().map_or(0, str::len);
            script.commands.push(token.start..token.end() + length);
        } else if !token.is(";") || open.as_ref().is_some_and(Open::is_nested) {
            open.get_or_insert_with(|| Open::new(token)).push(token);
        } else if let Some(statement) = open.take() {
            script.statements.push(statement.range());
            if statement.has_rows {
                while lexer.rest_of_line().is_some_and(|line| line != "\\.") {}
            }
        }
    }
    script.statements.extend(open.as_ref().map(Open::range));
    script
}

/// A statement whose end has not come yet.
struct Open<'a> {
    first: Token<'a>,
    last: Token<'a>,
    brackets: isize,
    /// The `END`s still to come in a `BEGIN ATOMIC` body.
    blocks: usize,
    has_rows: bool,
}

impl<'a> Open<'a> {
    fn new(first: Token<'a>) -> Self {
        Self { first, last: first, brackets: 0, blocks: 0, has_rows: false }
    }

    fn range(&self) -> Range<usize> {
        self.first.start..self.last.end()
    }

    fn is_nested(&self) -> bool {
        self.brackets > 0 || self.blocks > 0
    }

    fn push(&mut self, token: Token<'a>) {
        self.brackets += token.nesting();
        if self.blocks > 0 {
            // Statements end in `;`, so an END after one closes the body, not a CASE.
            if token.is("end") && (self.last.is(";") || self.last.is("atomic")) {
                self.blocks -= 1;
            }
        } else if token.is("atomic") && self.last.is("begin") && self.brackets == 0 {
            self.blocks = usize::from(self.first.is("create"));
        } else if token.is("stdin") && self.last.is("from") && self.first.is("copy") {
            self.has_rows = true;
        }
        self.last = token;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn statements(text: &str) -> Vec<&str> {
        split(text).statements.into_iter().map(|range| &text[range]).collect()
    }

    #[test]
    fn a_semicolon_inside_something_ends_nothing() {
        for statement in [
            "SELECT ';', \";\", E'\\';', $a$ ; $$ ; $a$ /* ; /* ; */ ; */ + $1",
            "CREATE RULE r AS ON INSERT TO t DO (SELECT 1; SELECT 2)",
            "CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN a THEN 1 END; END",
        ] {
            let text = format!("-- a;\n{statement} ;; SELECT 'é\\' -- end");
            assert_eq!(statements(&text), [statement, "SELECT 'é\\'"]);
        }
    }

    #[test]
    fn commands_and_rows_of_a_dump_are_not_statements() {
        let text = "\\restrict 9a'B\nCOPY t (a) FROM stdin;\nit's;\n\\N\n\\.\nSELECT 1;";
        assert_eq!(statements(text), ["COPY t (a) FROM stdin", "SELECT 1"]);
        assert_eq!(&text[split(text).commands[0].clone()], "\\restrict 9a'B");
    }

    #[test]
    fn an_open_comment_is_kept_for_the_parser_to_refuse() {
        assert_eq!(statements("SELECT 1; /* DROP TABLE t;"), ["SELECT 1", "/* DROP TABLE t;"]);
    }
}
