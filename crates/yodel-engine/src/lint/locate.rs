//! Finds names in SQL text. A miss only costs precision: a finding then points at its step.

use yodel_core::ObjectId;

/// `orders` of `public.orders`, `audit` of `audit on public.orders`, `add` of `public.add(int)`.
pub(crate) fn own_name(object: &ObjectId) -> String {
    let (mut name, mut quoted) = (String::new(), false);
    for c in object.name.chars() {
        match c {
            '"' | '`' => quoted = !quoted,
            '.' if !quoted => name.clear(),
            ' ' | '(' if !quoted => break,
            _ => name.push(c),
        }
    }
    name
}

/// Where `name` first stands as a whole word outside a `--` comment, in any letter case.
pub(crate) fn find_name(text: &str, name: &str) -> Option<usize> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
    let mut start = 0;
    for line in text.split_inclusive('\n') {
        let code = line.split("--").next().unwrap_or_default().as_bytes();
        let stands_at = |(at, word): &(usize, &[u8])| {
            word.eq_ignore_ascii_case(name.as_bytes())
                && !code[..*at].last().is_some_and(is_word)
                && !code.get(at + word.len()).is_some_and(is_word)
        };
        if let Some((at, _)) = code.windows(name.len().max(1)).enumerate().find(stands_at) {
            return Some(start + at);
        }
        start += line.len();
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_a_whole_word_outside_comments() {
        assert_eq!(find_name("-- at\ncreated_at, ate, \"AT\" é", "at"), Some(24));
        assert_eq!(find_name("éat", "at"), None);
        assert_eq!(own_name(&ObjectId::new("trigger", "\"a.b c\" on public.t")), "a.b c");
        assert_eq!(own_name(&ObjectId::new("function", "public.add(s.t)")), "add");
    }
}
