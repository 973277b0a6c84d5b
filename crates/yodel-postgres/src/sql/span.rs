//! Finds the text of a clause. The parser says where some nodes start, and never where one ends.

use super::{Lexer, Token};

/// A stretch of a statement.
#[derive(Clone, Copy, Debug)]
pub struct Span<'a> {
    statement: &'a str,
    start: usize,
    end: usize,
}

impl<'a> Span<'a> {
    pub fn new(statement: &'a str) -> Self {
        Self { statement, start: 0, end: statement.len() }
    }

    pub fn start(self) -> usize {
        self.start
    }

    /// From a node's location on.
    pub fn at(self, location: i32) -> Self {
        self.from(usize::try_from(location).unwrap_or(self.start))
    }

    pub fn from(self, start: usize) -> Self {
        Self { start: start.min(self.end), ..self }
    }

    pub fn until(self, end: usize) -> Self {
        Self { end: end.clamp(self.start, self.end), ..self }
    }

    pub fn tokens(self) -> Lexer<'a> {
        Lexer::from(&self.statement[..self.end], self.start)
    }

    /// The tokens outside brackets, with those brackets, up to one that closes an outer bracket.
    pub fn outer_tokens(self) -> impl Iterator<Item = Token<'a>> {
        let with_depth = self.tokens().scan(0, |depth, token| {
            let before = *depth;
            *depth += token.nesting();
            (*depth >= 0).then_some((before.min(*depth), token))
        });
        with_depth.filter(|(depth, _)| *depth == 0).map(|(_, token)| token)
    }

    fn find(self, word: &str) -> Option<Token<'a>> {
        let mut after_dot = false;
        self.outer_tokens()
            .find(|token| !std::mem::replace(&mut after_dot, token.is(".")) && token.is(word))
    }

    /// What follows a keyword outside brackets. Empty if there is none.
    pub fn after(self, word: &str) -> Self {
        self.from(self.find(word).map_or(self.end, |token| token.end()))
    }

    /// From a keyword outside brackets on. Empty if there is none.
    pub fn starting_with(self, word: &str) -> Self {
        self.from(self.find(word).map_or(self.end, |token| token.start))
    }

    pub fn before(self, word: &str) -> Self {
        self.until(self.find(word).map_or(self.end, |token| token.start))
    }

    /// Without its last `count` tokens.
    pub fn drop_last(self, count: usize) -> Self {
        let tokens: Vec<_> = self.tokens().collect();
        tokens.get(tokens.len().saturating_sub(count)).map_or(self, |token| self.until(token.start))
    }

    /// Without these last words, if it ends in them.
    pub fn strip_suffix(self, words: &[&str]) -> Self {
        let tokens: Vec<_> = self.tokens().collect();
        let ends_so = tokens.len() >= words.len()
            && tokens.iter().rev().zip(words.iter().rev()).all(|(token, word)| token.is(word));
        if ends_so { self.drop_last(words.len()) } else { self }
    }

    /// The inside of the first pair of parentheses.
    pub fn group(self) -> Self {
        let inside = self.after("(");
        inside.until(inside.outer_tokens().last().map_or(inside.start, |token| token.end()))
    }

    /// Up to the comma or the bracket that ends a list's item.
    pub fn item(self) -> Self {
        let last = self.outer_tokens().take_while(|token| !token.is(",")).last();
        self.until(last.map_or(self.start, |token| token.end()))
    }

    /// The items of a list.
    pub fn items(self) -> Vec<Self> {
        let mut items = vec![self];
        for comma in self.outer_tokens().filter(|token| token.is(",")) {
            let last = items.len() - 1;
            items[last] = items[last].until(comma.start);
            items.push(self.from(comma.end()));
        }
        items
    }

    /// Up to and with the first pair of parentheses.
    pub fn through_group(self) -> Self {
        self.until(self.find(")").map_or(self.end, |token| token.end()))
    }

    /// From its first token to its last, so that no comment is left open at its end.
    pub fn text(self) -> &'a str {
        let mut tokens = self.tokens();
        let Some(first) = tokens.next() else { return "" };
        &self.statement[first.start..tokens.last().unwrap_or(first).end()]
    }

    /// Without parentheses around the whole, unless they hold a query.
    pub fn unwrapped(self) -> Self {
        let outer: Vec<_> = self.outer_tokens().take(3).collect();
        let is_query =
            |token: Token| ["select", "with", "values", "table"].iter().any(|w| token.is(w));
        match outer[..] {
            [open, _]
                if open.is("(")
                    && !self
                        .group()
                        .outer_tokens()
                        .any(|token| token.is(",") || (is_query(token) && !token.is("with")))
                    && !self.group().tokens().next().is_some_and(is_query) =>
            {
                self.group().unwrapped()
            }
            _ => self,
        }
    }
}
