//! `DO` blocks that only guard DDL against what already exists, as ORMs write them.

use crate::sql::{Lexer, Token, TokenKind};

/// The conditions that mean "it is there already".
const DUPLICATES: [&str; 7] = [
    "duplicate_object",
    "duplicate_table",
    "duplicate_column",
    "duplicate_schema",
    "duplicate_function",
    "unique_violation",
    "invalid_table_definition",
];

/// The statements of a block's body. `None` if the block does anything more than guard them.
pub fn guarded(body: &str) -> Option<Vec<&str>> {
    let mut reader = Reader { body, tokens: Lexer::new(body).collect(), at: 0, found: Vec::new() };
    reader.block()?;
    (reader.at == reader.tokens.len() && !reader.found.is_empty()).then_some(reader.found)
}

/// The statements of a block that only renames NOT NULL constraints, where the server has them.
pub fn renames_not_null(body: &str) -> Option<Vec<&str>> {
    let statements = body
        .trim()
        .strip_prefix("BEGIN")?
        .strip_suffix("EXCEPTION WHEN undefined_object THEN NULL; END")?;
    let is_rename = |sql: &&str| {
        let is_constraint = |rename: &pg_query::protobuf::RenameStmt| {
            rename.rename_type() == pg_query::protobuf::ObjectType::ObjectTabconstraint
        };
        matches!(crate::sql::parse(sql), Ok(pg_query::NodeEnum::RenameStmt(rename)) if is_constraint(&rename))
    };
    let statements: Vec<_> = crate::sql::split(statements)
        .statements
        .into_iter()
        .map(|range| &statements[range])
        .collect();
    statements.iter().all(is_rename).then_some(statements)
}

struct Reader<'a> {
    body: &'a str,
    tokens: Vec<Token<'a>>,
    at: usize,
    found: Vec<&'a str>,
}

impl<'a> Reader<'a> {
    fn sees(&self, words: &[&str]) -> bool {
        self.tokens.get(self.at).is_some_and(|token| words.iter().any(|word| token.is(word)))
    }

    fn eat(&mut self, word: &str) -> bool {
        let is_next = self.sees(&[word]);
        self.at += usize::from(is_next);
        is_next
    }

    fn expect(&mut self, word: &str) -> Option<()> {
        self.eat(word).then_some(())
    }

    /// The tokens up to `end` outside brackets, which it passes.
    fn until(&mut self, end: &str) -> Option<Vec<Token<'a>>> {
        let mut depth = 0;
        let length = self.tokens[self.at..].iter().position(|token| {
            depth += token.nesting();
            depth == 0 && token.is(end)
        })?;
        self.at += length + 1;
        Some(self.tokens[self.at - length - 1..self.at - 1].to_vec())
    }

    fn block(&mut self) -> Option<()> {
        self.expect("begin")?;
        self.statements()?;
        if self.eat("exception") {
            while self.eat("when") {
                let is_duplicate =
                    |token: &Token| token.is("or") || DUPLICATES.iter().any(|name| token.is(name));
                self.until("then")?.iter().all(is_duplicate).then_some(())?;
                self.nothing()?;
            }
        }
        self.expect("end")?;
        self.eat(";");
        Some(())
    }

    fn statements(&mut self) -> Option<()> {
        loop {
            self.nothing()?;
            if self.sees(&["begin"]) {
                self.block()?;
            } else if self.eat("if") {
                is_absence(&self.until("then")?).then_some(())?;
                self.statements()?;
                if self.eat("else") {
                    self.nothing()?;
                }
                ["end", "if", ";"].iter().try_for_each(|word| self.expect(word))?;
            } else if self.sees(&["create", "alter", "comment", "grant", "revoke"]) {
                let tokens = self.until(";")?;
                self.found.push(&self.body[tokens.first()?.start..tokens.last()?.end()]);
            } else {
                return Some(());
            }
        }
    }

    /// Passes `NULL;` and notices.
    fn nothing(&mut self) -> Option<()> {
        while self.sees(&["null", "raise"]) {
            let is_quiet = |token: &Token| {
                ["notice", "info", "debug", "log"].iter().any(|level| token.is(level))
            };
            self.until(";")?.get(1).is_none_or(is_quiet).then_some(())?;
        }
        Some(())
    }
}

/// `NOT EXISTS (SELECT … FROM <a catalog> …)`, or `to_regclass('…') IS NULL`.
fn is_absence(condition: &[Token]) -> bool {
    let words: Vec<_> = condition
        .iter()
        .filter(|token| token.kind == TokenKind::Word)
        .map(|token| token.text.to_lowercase())
        .collect();
    let mut depth = 0;
    let is_compound = condition.iter().skip_while(|token| token.is("(")).any(|token| {
        depth += token.nesting();
        depth <= 0 && (token.is("and") || token.is("or"))
    });
    let reads_catalog = words.windows(2).any(|pair| {
        pair[0] == "from" && (pair[1].starts_with("pg_") || pair[1] == "information_schema")
    });
    !is_compound
        && match &words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["not", "exists", ..] => reads_catalog,
            [function, "is", "null"] => function.starts_with("to_reg"),
            _ => false,
        }
}
