//! Reads tokens from left to right, a bracketed group at a time.

use std::ops::Range;

use yodel_core::{Error, Place, Source};

use super::{Name, Token, TokenKind, masked, split, tokenize};

/// The deepest nesting of brackets or of operators. The server's own default is the same.
pub const MAX_DEPTH: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyntaxError {
    pub message: String,
    /// In the text that was tokenized.
    pub offset: usize,
}

pub type Parsed<T> = Result<T, SyntaxError>;

impl SyntaxError {
    /// As an error in `source`, where the tokenized text starts at `start`.
    pub fn within(self, source: &Source, start: usize) -> Error {
        Error::new(self.message).at(safe_place(source, start + self.offset))
    }
}

/// A place whose line is left out if it, or its statement, may hold a credential.
pub fn safe_place(source: &Source, offset: usize) -> Place {
    let mut place = source.place(offset);
    let statement =
        split(&source.text).into_iter().take_while(|range| range.start <= offset).last();
    let statement = statement.map_or("", |range| &source.text[range]);
    if [statement, &place.excerpt].iter().any(|text| masked(text) != *text) {
        place.excerpt.clear();
    }
    place
}

impl From<SyntaxError> for Error {
    fn from(error: SyntaxError) -> Self {
        Self::new(error.message)
    }
}

/// The tokens of a text whose quotes and brackets are all closed, within [`MAX_DEPTH`].
pub fn balanced(text: &str) -> Parsed<Vec<Token<'_>>> {
    let tokens = tokenize(text);
    let mut open: Vec<&Token> = Vec::new();
    let fail = |token: &Token, message: String| Err(SyntaxError { message, offset: token.start });
    for token in &tokens {
        match token.nesting() {
            1 if open.len() == MAX_DEPTH => {
                return fail(token, format!("brackets nest deeper than the limit of {MAX_DEPTH}"));
            }
            1 => open.push(token),
            -1 => match (open.pop().map(|token| token.text), token.text) {
                (Some("("), ")") | (Some("["), "]") | (Some("{"), "}") => {}
                _ => return fail(token, format!("this `{}` closes nothing", token.text)),
            },
            _ if token.kind == TokenKind::Unclosed => {
                let what = if token.text.starts_with('/') { "comment" } else { "quote" };
                return fail(token, format!("this {what} is never closed"));
            }
            _ => {}
        }
    }
    match open.last() {
        Some(token) => fail(token, format!("this `{}` is never closed", token.text)),
        None => Ok(tokens),
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Cursor<'a> {
    /// The text that the tokens' offsets point into.
    pub source: &'a str,
    /// The tokens still to read.
    pub rest: &'a [Token<'a>],
    /// Where the last token read ends.
    pub read_to: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(source: &'a str, tokens: &'a [Token<'a>]) -> Self {
        Self { source, rest: tokens, read_to: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn peek(&self) -> Option<&'a Token<'a>> {
        self.rest.first()
    }

    /// Where the next token starts.
    pub fn offset(&self) -> usize {
        self.peek().map_or(self.read_to, |token| token.start)
    }

    /// From the first token still to read to the last.
    pub fn range(&self) -> Range<usize> {
        self.offset()..self.rest.last().map_or(self.read_to, Token::end)
    }

    /// Whether these words or symbols, given with spaces between them, come next.
    pub fn at(&self, phrase: &str) -> bool {
        let mut tokens = self.rest.iter();
        phrase.split(' ').all(|word| tokens.next().is_some_and(|token| token.is(word)))
    }

    pub fn at_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.at(phrase))
    }

    pub fn eat(&mut self, phrase: &str) -> bool {
        let found = self.at(phrase);
        if found {
            self.take(phrase.split(' ').count());
        }
        found
    }

    pub fn eat_any<'p>(&mut self, phrases: &[&'p str]) -> Option<&'p str> {
        phrases.iter().copied().find(|phrase| self.eat(phrase))
    }

    pub fn expect(&mut self, phrase: &str) -> Parsed<()> {
        if self.eat(phrase) { Ok(()) } else { Err(self.expected(&format!("`{phrase}`"))) }
    }

    pub fn expect_end(&self) -> Parsed<()> {
        if self.is_empty() { Ok(()) } else { Err(self.expected("the end")) }
    }

    pub fn error(&self, message: impl Into<String>) -> SyntaxError {
        SyntaxError { message: message.into(), offset: self.offset() }
    }

    pub fn expected(&self, what: &str) -> SyntaxError {
        self.error(match self.peek() {
            // A string may be a password.
            Some(token) if token.kind == TokenKind::String => {
                format!("expected {what}, found a string")
            }
            Some(token) => format!("expected {what}, found `{:.60}`", token.text),
            None => format!("expected {what}, found nothing more"),
        })
    }

    /// Splits off the next `count` tokens.
    pub fn take(&mut self, count: usize) -> Self {
        let (taken, rest) = self.rest.split_at(count.min(self.rest.len()));
        let front = Self { rest: taken, ..*self };
        self.read_to = taken.last().map_or(self.read_to, Token::end);
        self.rest = rest;
        front
    }

    pub fn take_rest(&mut self) -> Self {
        self.take(self.rest.len())
    }

    /// Splits off the next token, or the whole group that it opens.
    pub fn take_item(&mut self) -> Self {
        let mut depth = 0;
        let close = self.rest.iter().position(|token| {
            depth += token.nesting();
            depth <= 0
        });
        self.take(close.map_or(self.rest.len(), |index| index + 1))
    }

    /// Splits off everything before the first place outside brackets where `stop` holds.
    pub fn take_until(&mut self, mut stop: impl FnMut(&Self) -> bool) -> Self {
        let mut ahead = *self;
        while !ahead.is_empty() && !stop(&ahead) {
            ahead.take_item();
        }
        self.take(self.rest.len() - ahead.rest.len())
    }

    /// Splits off an expression, which ends before the first of `keywords` that stands where no
    /// operand can: in `ORDER BY ttl TTL …`, the first `ttl` is a column.
    pub fn take_expression(&mut self, keywords: &[&str]) -> Self {
        let mut wants_operand = true;
        self.take_until(|ahead| {
            let (stop, token) = (!wants_operand && ahead.at_any(keywords), &ahead.rest[0]);
            wants_operand = match token.kind {
                TokenKind::Symbol => token.nesting() == 0 && !(wants_operand && token.is("*")),
                _ => token.is_any(&OPERATOR_WORDS) && (!wants_operand || token.is("NOT")),
            };
            stop
        })
    }

    /// If round brackets come next, what they hold.
    pub fn group(&mut self) -> Option<Self> {
        self.at("(").then(|| self.inside())
    }

    /// What the brackets that come next hold, of whatever shape they are.
    pub fn inside(&mut self) -> Self {
        let mut inside = self.take_item();
        inside.take(1);
        inside.take(inside.rest.len().saturating_sub(1))
    }

    /// Whether a phrase stands outside brackets.
    pub fn holds(mut self, phrase: &str) -> bool {
        self.take_until(|ahead| ahead.at(phrase));
        !self.is_empty()
    }

    /// The parts between commas. A last comma is allowed.
    pub fn list(mut self) -> Vec<Self> {
        let mut parts = Vec::new();
        while !self.is_empty() {
            parts.push(self.take_until(|ahead| ahead.at(",")));
            self.take(1);
        }
        parts
    }

    pub fn identifier(&mut self) -> Parsed<String> {
        match self.peek().filter(|token| token.is_name()).map(Token::value) {
            Some(name) if !name.is_empty() => {
                self.take(1);
                Ok(name)
            }
            _ => Err(self.expected("a name")),
        }
    }

    /// A name, or a string that stands for one, as a cluster's or a user's may.
    pub fn identifier_or_string(&mut self) -> Parsed<String> {
        self.string().or_else(|_| self.identifier())
    }

    pub fn string(&mut self) -> Parsed<String> {
        match self.peek() {
            Some(token) if token.kind == TokenKind::String => Ok(self.take(1).rest[0].value()),
            _ => Err(self.expected("a string")),
        }
    }

    /// `name` or `database.name`.
    pub fn name(&mut self) -> Parsed<Name> {
        let first = self.identifier()?;
        Ok(if self.eat(".") { Name::new(first, self.identifier()?) } else { Name::bare(first) })
    }

    /// A column's name, which may have dots in it.
    pub fn path(&mut self) -> Parsed<String> {
        let mut path = self.identifier()?;
        while matches!(self.rest, [dot, name, ..] if dot.is(".") && name.is_name()) {
            path.extend(self.take(2).rest.iter().map(Token::value));
        }
        Ok(path)
    }

    /// The tokens still to read, on one line and without comments.
    pub fn text(&self) -> String {
        self.join(|_, before, after| {
            if before.nesting() > 0 || after.nesting() < 0 || after.is(",") { "" } else { " " }
        })
    }

    /// The tokens still to read, with their line breaks and indents but without comments.
    pub fn lines(&self) -> String {
        self.join(|gap, _, _| match gap.rfind('\n').map(|newline| &gap[newline..]) {
            Some(indent) if indent.trim().is_empty() => indent,
            _ => " ",
        })
    }

    fn join(&self, space: impl Fn(&'a str, &Token, &Token) -> &'a str) -> String {
        let mut text = String::with_capacity(self.range().len());
        text.extend(self.peek().map(|token| token.text));
        for pair in self.rest.windows(2) {
            let gap = &self.source[pair[0].end()..pair[1].start];
            if !gap.is_empty() {
                text += space(gap, &pair[0], &pair[1]);
            }
            text += pair[1].text;
        }
        text
    }
}

/// Words that an operand follows.
const OPERATOR_WORDS: [&str; 14] = [
    "AND", "OR", "NOT", "IN", "IS", "LIKE", "ILIKE", "BETWEEN", "WHEN", "THEN", "ELSE", "WHERE",
    "BY", "SET",
];
