//! Rows as the server sends them in its `TabSeparated` format.

use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record(pub Vec<Option<String>>);

impl Record {
    pub fn all_in(body: &str) -> Vec<Self> {
        body.split_terminator('\n').map(|line| Self(line.split('\t').map(cell).collect())).collect()
    }

    /// Empty for NULL.
    pub fn text(&self, column: usize) -> &str {
        self.0.get(column).and_then(Option::as_deref).unwrap_or_default()
    }

    /// `None` for NULL.
    pub fn number<T: FromStr>(&self, column: usize) -> Option<T> {
        self.text(column).parse().ok()
    }

    pub fn flag(&self, column: usize) -> bool {
        self.text(column) == "1"
    }
}

fn cell(escaped: &str) -> Option<String> {
    if escaped == "\\N" {
        return None;
    }
    let mut text = String::with_capacity(escaped.len());
    let mut characters = escaped.chars();
    while let Some(character) = characters.next() {
        text.push(match character {
            '\\' => match characters.next().unwrap_or('\\') {
                'b' => '\u{8}',
                'f' => '\u{c}',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                '0' => '\0',
                other => other,
            },
            other => other,
        });
    }
    Some(text)
}
