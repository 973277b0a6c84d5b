//! Markdown in which users' SQL and names stay text, and which fits every forge.

use std::fmt::Display;

use yodel_core::visible;

use crate::api::segment;

/// GitHub's limit for a comment or an issue, the smallest of the three. It counts characters, and
/// a text has no fewer bytes than those.
pub const LIMIT: usize = 65_536;

/// The longest name or sentence that is shown whole.
const LONGEST_LINE: usize = 1000;

/// `<!-- yodel:kind name=value -->`, by which a post is found again.
pub fn marker(kind: &str, fields: &[(&str, &str)]) -> String {
    let encoded = |value| segment(value).replace("%2F", "/").replace("--", "-%2D");
    let fields: String =
        fields.iter().map(|(name, value)| format!(" {name}={}", encoded(value))).collect();
    format!("<!-- yodel:{kind}{fields} -->")
}

/// At most `most` bytes of a text, with a mark if it was cut.
pub fn cut(text: &str, most: usize) -> String {
    match text.len() <= most {
        true => text.to_owned(),
        false => format!("{}…", &text[..text.floor_char_boundary(most)]),
    }
}

fn one_line(text: impl Display) -> String {
    cut(&visible(&text.to_string().replace(['\n', '\t'], " ")), LONGEST_LINE)
}

/// A run of backticks that is longer than any in `text`.
fn ticks(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    "`".repeat(least.max(longest + 1))
}

/// A name, as code. Forges make no link, mention or emoji of code.
pub fn code(name: impl Display) -> String {
    span(&one_line(name))
}

fn span(text: &str) -> String {
    let ticks = ticks(text, 1);
    let pad = if text.is_empty() || ticks.len() > 1 { " " } else { "" };
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

/// A sentence that may hold names. Whatever is more than a word is set as code.
pub fn prose(text: impl Display) -> String {
    let text = one_line(text);
    let is_quoted = |index: usize| index % 2 == 1;
    let pieces: Vec<_> = match text.matches('`').count().is_multiple_of(2) && !text.contains("``") {
        true => text.split('`').collect(),
        false => vec![&text],
    };
    let mut words = Vec::new();
    for (index, piece) in pieces.into_iter().enumerate() {
        match is_quoted(index) {
            true => words.push(span(piece)),
            false => words.extend(piece.split_whitespace().map(word)),
        }
    }
    let mut sentence = String::new();
    for word in words {
        let is_punctuation = word.chars().all(|c| CLOSING.contains(&c));
        if !(sentence.is_empty() || is_punctuation || sentence.ends_with('(')) {
            sentence.push(' ');
        }
        sentence += &word;
    }
    sentence
}

const CLOSING: &[char] = &['.', ',', ';', ':', ')'];

fn word(text: &str) -> String {
    let opened = text.trim_start_matches('(');
    let core = opened.trim_end_matches(CLOSING);
    let is_plain = core.starts_with(char::is_alphanumeric)
        && core.chars().all(|c| c.is_alphanumeric() || "-',".contains(c));
    let is_number = core.starts_with(|c: char| c.is_ascii_digit())
        && core.chars().all(|c| c.is_ascii_digit() || ".:".contains(c));
    if is_plain || is_number || core.is_empty() {
        return text.to_owned();
    }
    format!("{}{}{}", &text[..text.len() - opened.len()], span(core), &opened[core.len()..])
}

/// A fenced block, indented by two spaces. That also puts it under a list item, and keeps GitLab
/// from ever reading a line such as `/merge` as a command.
pub fn block(language: &str, text: &str) -> String {
    let lines: Vec<_> = text.trim_end().split('\n').map(visible).collect();
    let ticks = ticks(text, 3);
    format!("  {ticks}{language}\n  {}\n  {ticks}\n", lines.join("\n  "))
}

/// As many of `items` as fit in `room` bytes, from the first, and how many were left out.
pub fn fitting(items: impl IntoIterator<Item = String>, room: usize) -> (String, usize) {
    let (mut text, mut items) = (String::new(), items.into_iter());
    while let Some(item) = items.next() {
        if text.len() + item.len() > room {
            return (text, 1 + items.count());
        }
        text += &item;
    }
    (text, 0)
}

/// A list of lines in `room` bytes or a few more, which says how many it left out.
pub fn list(lines: impl IntoIterator<Item = String>, room: usize) -> String {
    match fitting(lines.into_iter().map(|line| format!("- {line}\n")), room) {
        (text, 0) => text,
        (text, left_out) => format!("{text}- and {left_out} more, left out to fit\n"),
    }
}
