//! Names, and how names and strings are quoted.

use std::fmt;

use super::{Cursor, Parsed, balanced};

/// A name, unquoted. With an empty `database` it lives in the URL's database, or in none, as a
/// database or a function does.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    pub database: String,
    pub name: String,
}

impl Name {
    pub fn new(database: impl Into<String>, name: impl Into<String>) -> Self {
        Self { database: database.into(), name: name.into() }
    }

    pub fn bare(name: impl Into<String>) -> Self {
        Self::new("", name)
    }

    /// Reads what `Display` writes, such as the name in an object's id.
    pub fn parse(text: &str) -> Parsed<Self> {
        let tokens = balanced(text)?;
        let mut cursor = Cursor::new(text, &tokens);
        let name = cursor.name()?;
        cursor.expect_end().map(|()| name)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.database.is_empty() {
            write!(f, "{}.", quote_ident(&self.database))?;
        }
        f.write_str(&quote_ident(&self.name))
    }
}

/// Words that the server takes for syntax in some place where yodel writes a name.
const RESERVED: &str = "all and any array as between case cast check constraint cube distinct \
    exists false first foreign format from global group having if ilike in index inf infinity \
    interval is join like limit nan not null on or order primary projection rollup select \
    settings table to top true union using values where with";

/// A name, in backticks only where it needs them.
pub fn quote_ident(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && !is_reserved(name);
    if is_plain { name.to_owned() } else { quote(name, '`') }
}

fn is_reserved(name: &str) -> bool {
    static WORDS: std::sync::LazyLock<Vec<&str>> =
        std::sync::LazyLock::new(|| RESERVED.split(' ').collect());
    let lower = || name.bytes().map(|byte| byte.to_ascii_lowercase());
    WORDS.binary_search_by(|word| word.bytes().cmp(lower())).is_ok()
}

pub fn quote_literal(text: &str) -> String {
    quote(text, '\'')
}

fn quote(text: &str, mark: char) -> String {
    let mut quoted = String::from(mark);
    for c in text.chars() {
        match c {
            '\n' => quoted += "\\n",
            '\r' => quoted += "\\r",
            '\t' => quoted += "\\t",
            '\0' => quoted += "\\0",
            _ if c == mark || c == '\\' => quoted.extend(['\\', c]),
            _ => quoted.push(c),
        }
    }
    quoted.push(mark);
    quoted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_reads_back_as_it_was_written() {
        for name in RESERVED.split(' ').chain(["a.b", "1st", "it`s\\", "two\nlines", "é"]) {
            let name = Name::new("shop", name);
            assert!(name.to_string().ends_with('`'), "{name}");
            assert_eq!(Name::parse(&name.to_string()), Ok(name));
        }
    }
}
