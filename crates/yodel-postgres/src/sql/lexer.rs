//! Tokens with their places. It never fails: the parser reports what is malformed.
//!
//! The parser's own scanner cannot do this job, because it stops at psql's commands and at the
//! rows of a `COPY`, and dumps hold both.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// A keyword, a bare name or a number.
    Word,
    QuotedName,
    String,
    /// Any other single character.
    Symbol,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: TokenKind,
    pub text: &'a str,
    pub start: usize,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub fn range(&self) -> Range<usize> {
        self.start..self.end()
    }

    /// Whether it is this keyword or symbol, in any case.
    pub fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }

    /// The name that it spells.
    pub fn name(&self) -> Option<String> {
        match self.kind {
            TokenKind::Word => Some(self.text.to_ascii_lowercase()),
            TokenKind::QuotedName => Some(self.between('"')?.replace("\"\"", "\"")),
            TokenKind::String | TokenKind::Symbol => None,
        }
    }

    fn between(&self, quote: char) -> Option<&str> {
        self.text.split_once(quote)?.1.strip_suffix(quote)
    }

    /// How it changes the depth of brackets.
    pub fn nesting(&self) -> isize {
        match self.text {
            "(" | "[" => 1,
            ")" | "]" => -1,
            _ => 0,
        }
    }
}

/// The tokens of a text, without its comments.
#[derive(Clone)]
pub struct Lexer<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self::from(text, 0)
    }

    /// Starts at a byte offset, which must not be inside a token.
    pub fn from(text: &'a str, at: usize) -> Self {
        Self { text, at: text.floor_char_boundary(at) }
    }

    /// Skips the rest of the line, and returns it.
    pub fn rest_of_line(&mut self) -> Option<&'a str> {
        let line = self.text[self.at..].split_inclusive('\n').next()?;
        self.at += line.len();
        Some(line.trim_end())
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    fn skip_blanks(&mut self) {
        loop {
            match self.rest() {
                [b' ' | b'\t'..=b'\r', ..] => self.at += 1,
                [b'-', b'-', ..] => self.skip_while(|byte| byte != b'\n' && byte != b'\r'),
                [b'/', b'*', ..] => match comment_length(self.rest()) {
                    Some(length) => self.at += length,
                    None => return,
                },
                _ => return,
            }
        }
    }

    fn skip_while(&mut self, wanted: impl Fn(u8) -> bool) {
        self.at += self.rest().iter().take_while(|byte| wanted(**byte)).count();
    }

    fn skip_quoted(&mut self, prefix: usize, escapes: bool) -> TokenKind {
        let quote = self.rest()[prefix];
        self.at += prefix + 1;
        loop {
            self.at += match self.rest() {
                [] => break,
                [b'\\', _, ..] if escapes => 2,
                [a, b, ..] if *a == quote && *b == quote => 2,
                [a, ..] if *a == quote => {
                    self.at += 1;
                    break;
                }
                _ => 1,
            };
        }
        if quote == b'"' { TokenKind::QuotedName } else { TokenKind::String }
    }

    fn skip_dollar(&mut self) -> TokenKind {
        let rest = &self.text[self.at..];
        let length = 1 + rest.bytes().skip(1).take_while(|byte| in_word(*byte)).count();
        if !rest[length..].starts_with('$') || rest.as_bytes()[1].is_ascii_digit() {
            self.at += 1;
            return TokenKind::Symbol;
        }
        let (tag, body) = rest.split_at(length + 1);
        self.at += body.find(tag).map_or(rest.len(), |end| end + 2 * tag.len());
        TokenKind::String
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        self.skip_blanks();
        let start = self.at;
        let kind = match self.rest() {
            [] => return None,
            [b'\'' | b'"', ..] => self.skip_quoted(0, false),
            [b'e' | b'E', b'\'', ..] => self.skip_quoted(1, true),
            [b'u' | b'U', b'&', b'\'' | b'"', ..] => self.skip_quoted(2, false),
            [b'$', ..] => self.skip_dollar(),
            // A comment that never ends. As one token, it reaches the parser.
            [b'/', b'*', ..] => {
                self.at = self.text.len();
                TokenKind::String
            }
            [first, ..] if in_word(*first) => {
                self.skip_while(|byte| in_word(byte) || byte == b'$');
                TokenKind::Word
            }
            _ => {
                self.at += 1;
                TokenKind::Symbol
            }
        };
        Some(Token { kind, text: &self.text[start..self.at], start })
    }
}

fn in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

/// The length of the comment that starts the text. Comments nest.
fn comment_length(text: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 {
        (at, depth) = match text.get(at..at + 2)? {
            b"/*" => (at + 2, depth + 1),
            b"*/" => (at + 2, depth - 1),
            _ => (at + 1, depth),
        };
    }
    Some(at)
}
