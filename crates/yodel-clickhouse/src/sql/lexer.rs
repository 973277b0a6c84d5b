//! Cuts text into tokens as ClickHouse does. Space and comments give none.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// A keyword or a bare name.
    Word,
    /// A name in backticks or double quotes.
    Quoted,
    /// In single quotes, or a `$tag$` heredoc.
    String,
    Number,
    Symbol,
    /// A quote or a comment that is never closed. It runs to the end of the text.
    Unclosed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token<'a> {
    pub kind: TokenKind,
    pub text: &'a str,
    /// Its byte offset in the text.
    pub start: usize,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// Whether it is this keyword, in any letter case, or this symbol.
    pub fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }

    pub fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(word))
    }

    pub fn is_name(&self) -> bool {
        matches!(self.kind, TokenKind::Word | TokenKind::Quoted)
    }

    /// 1 for an opening bracket, -1 for a closing one.
    pub fn nesting(&self) -> isize {
        match self.text {
            "(" | "[" | "{" => 1,
            ")" | "]" | "}" => -1,
            _ => 0,
        }
    }

    /// What a name or a string stands for, without its quotes and escapes.
    pub fn value(&self) -> String {
        match self.kind {
            TokenKind::String if self.text.starts_with('$') => {
                let tag = heredoc_tag(self.text).map_or(0, str::len);
                self.text[tag..self.text.len() - tag].to_owned()
            }
            TokenKind::String | TokenKind::Quoted => unescape(self.text),
            _ => self.text.to_owned(),
        }
    }
}

pub fn tokenize(text: &str) -> Vec<Token<'_>> {
    Lexer::new(text).collect()
}

pub struct Lexer<'a> {
    text: &'a str,
    at: usize,
    previous: Option<Token<'a>>,
}

const LONG_SYMBOLS: [&str; 9] = ["<=>", "<=", ">=", "<>", "!=", "==", "->", "::", "||"];

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0, previous: None }
    }

    /// The kind and the length of what `rest` starts with. Space and comments have no kind.
    fn measure(&self, rest: &str, first: char) -> (Option<TokenKind>, usize) {
        let closed = |kind, length: Option<usize>| match length {
            Some(length) => (kind, length),
            None => (Some(TokenKind::Unclosed), rest.len()),
        };
        let second = rest.as_bytes().get(1).copied().unwrap_or(b'\n');
        match (first, second) {
            _ if is_space(first) => (None, rest.find(|c| !is_space(c)).unwrap_or(rest.len())),
            ('-', b'-') | ('/', b'/') | ('#', b' ' | b'!' | b'\n') => {
                (None, rest.find('\n').unwrap_or(rest.len()))
            }
            ('/', b'*') => closed(None, block_comment(rest.as_bytes())),
            ('\'', _) => closed(Some(TokenKind::String), quoted(rest.as_bytes())),
            ('`' | '"', _) => closed(Some(TokenKind::Quoted), quoted(rest.as_bytes())),
            ('$', _) if let Some(tag) = heredoc_tag(rest) => {
                let length = rest[tag.len()..].find(tag).map(|body| body + 2 * tag.len());
                closed(Some(TokenKind::String), length)
            }
            ('0'..='9', _) => self.number(rest),
            ('.', b'0'..=b'9') if !self.touches_operand() => self.number(rest),
            _ if is_word(first) => (Some(TokenKind::Word), word_length(rest)),
            _ => {
                let long = LONG_SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol));
                (Some(TokenKind::Symbol), long.map_or(first.len_utf8(), |symbol| symbol.len()))
            }
        }
    }

    /// In `pair.1`, the dot selects an element and starts no fraction.
    fn touches_operand(&self) -> bool {
        self.previous.is_some_and(|token| {
            token.end() == self.at && (token.kind != TokenKind::Symbol || token.nesting() < 0)
        })
    }

    fn number(&self, rest: &str) -> (Option<TokenKind>, usize) {
        let bytes = rest.as_bytes();
        let digits = |from: usize| {
            from + bytes[from..].iter().take_while(|b| b.is_ascii_digit() || **b == b'_').count()
        };
        if matches!(bytes, [b'0', b'x' | b'X' | b'b' | b'B', b, ..] if b.is_ascii_hexdigit()) {
            return (Some(TokenKind::Number), word_length(rest));
        }
        let mut end = digits(0);
        if bytes.get(end) == Some(&b'.') && !self.previous.is_some_and(|token| token.is(".")) {
            end = digits(end + 1);
        }
        match bytes[end..] {
            [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => end = digits(end + 2),
            [b'e' | b'E', b'0'..=b'9', ..] => end = digits(end + 1),
            _ => {}
        }
        match word_length(rest) {
            // A name may start with digits, as `5m_rollup` does.
            word if word > end => (Some(TokenKind::Word), word),
            _ => (Some(TokenKind::Number), end),
        }
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        loop {
            let (start, rest) = (self.at, &self.text[self.at..]);
            let (kind, length) = self.measure(rest, rest.chars().next()?);
            self.at += length;
            if let Some(kind) = kind {
                self.previous = Some(Token { kind, text: &rest[..length], start });
                return self.previous;
            }
        }
    }
}

fn is_space(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}'
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

fn word_length(text: &str) -> usize {
    text.find(|c| !is_word(c)).unwrap_or(text.len())
}

fn heredoc_tag(text: &str) -> Option<&str> {
    let end = text[1..].find(|c: char| !c.is_ascii_alphanumeric() && c != '_')? + 1;
    text[end..].starts_with('$').then(|| &text[..=end])
}

fn quoted(bytes: &[u8]) -> Option<usize> {
    let (quote, mut at) = (bytes[0], 1);
    loop {
        match *bytes.get(at)? {
            b'\\' => at += 2,
            byte if byte != quote => at += 1,
            _ if bytes.get(at + 1) == Some(&quote) => at += 2,
            _ => return Some(at + 1),
        }
    }
}

fn block_comment(bytes: &[u8]) -> Option<usize> {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 {
        match bytes.get(at..at + 2)? {
            b"/*" => (depth, at) = (depth + 1, at + 2),
            b"*/" => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
    Some(at)
}

fn unescape(text: &str) -> String {
    let (quote, body) = (text.as_bytes()[0], &text[1..text.len() - 1]);
    let (mut value, mut at) = (Vec::with_capacity(body.len()), 0);
    while let Some(&byte) = body.as_bytes().get(at) {
        let next = body.as_bytes().get(at + 1).copied().unwrap_or(byte);
        at += if byte == b'\\' || byte == quote { 2 } else { 1 };
        let hex = || body.get(at..at + 2).and_then(|hex| u8::from_str_radix(hex, 16).ok());
        match (byte, next) {
            (b'\\', b'x') if let Some(code) = hex() => {
                value.push(code);
                at += 2;
            }
            (b'\\', b'\\' | b'\'' | b'"' | b'`' | b'/' | b'=') => value.push(next),
            (b'\\', _) => match b"0abtnvfre".iter().position(|letter| *letter == next) {
                Some(index) => value.push([0, 7, 8, 9, 10, 11, 12, 13, 27][index]),
                // The server keeps the backslash of an unknown escape, for `LIKE '\%'`.
                None => value.extend([byte, next]),
            },
            _ => value.push(byte),
        }
    }
    // Bytes that are no text keep their escapes, so that different ones stay different.
    String::from_utf8(value).unwrap_or_else(|_| body.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(text: &str) -> Vec<&str> {
        Lexer::new(text).map(|token| token.text).collect()
    }

    #[test]
    fn a_dot_is_a_fraction_only_outside_a_path() {
        assert_eq!(texts("t.1.2 .5 1.5e-3"), ["t", ".", "1", ".", "2", ".5", "1.5e-3"]);
        assert_eq!(texts("db.5m_rollup x->y"), ["db", ".", "5m_rollup", "x", "->", "y"]);
    }

    #[test]
    fn comments_of_every_form_give_no_token() {
        assert_eq!(texts("a -- ;\n# ;\n// ;\n/* /* ; */ ; */ b"), ["a", "b"]);
    }

    #[test]
    fn every_spelling_of_a_string_has_one_value() {
        for text in [r"'it''s\n\%'", r"'it\'s\x0a\\%'", "$q$it's\n\\%$q$"] {
            assert_eq!(tokenize(text)[0].value(), "it's\n\\%", "{text}");
        }
    }
}
