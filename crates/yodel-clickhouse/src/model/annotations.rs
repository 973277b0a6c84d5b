//! `-- previously:`: what a schema's text alone cannot say.

use crate::sql::{Cursor, Lexer, Name, tokenize};

/// A statement where it stands in its file.
#[derive(Clone, Copy)]
pub struct Annotations<'a> {
    pub file: &'a str,
    pub start: usize,
}

impl<'a> Annotations<'a> {
    /// The old name of the statement's object. A bare one is in the database of `current`.
    pub fn object_was(self, current: &Name) -> Option<Name> {
        let old = Name::parse(self.value(0)?).ok()?;
        Some(if old.database.is_empty() { Name::new(&current.database, old.name) } else { old })
    }

    /// The old name of the column at an offset. A comment on the first line is about the object.
    pub fn column_was(self, offset: usize) -> Option<String> {
        let text = self.value(offset)?;
        let tokens = tokenize(text);
        let mut cursor = Cursor::new(text, &tokens);
        let is_below = self.file[self.start..self.start + offset].contains('\n');
        cursor.path().ok().filter(|_| is_below && cursor.is_empty())
    }

    /// From the comment that ends the line at an offset, or one that stands alone right above.
    fn value(self, offset: usize) -> Option<&'a str> {
        let (before, after) = self.file.split_at_checked(self.start + offset)?;
        let line = after.split('\n').next().filter(|line| line.contains("--")).unwrap_or_default();
        let code_ends = Lexer::new(line).last().map_or(0, |token| token.end());
        let above =
            before.rsplit('\n').skip(1).map(str::trim).take_while(|line| line.starts_with("--"));
        let mut comments =
            std::iter::once(&line[code_ends..]).chain(above).flat_map(|l| l.split("--"));
        comments.find_map(|comment| {
            let (word, value) = comment.split_once(':')?;
            word.trim().eq_ignore_ascii_case("previously").then(|| value.trim())
        })
    }
}
