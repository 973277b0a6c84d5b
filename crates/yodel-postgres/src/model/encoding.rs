//! `SET client_encoding` in a schema file, which changes how a server reads the bytes after it.

use std::borrow::Cow;

use yodel_core::{Error, Notice, Result, Source};

use crate::sql::{self, Lexer};

/// The file as a server would take it from psql, so that both give the same schema.
pub fn as_the_server_reads<'a>(
    file: &'a Source,
    notices: &mut Vec<Notice>,
) -> Result<Cow<'a, Source>> {
    if file.text.is_ascii() || !file.text.to_ascii_lowercase().contains("client_encoding") {
        return Ok(Cow::Borrowed(file));
    }
    let setting = |range: std::ops::Range<usize>| match Lexer::new(&file.text[range.clone()])
        .take(5)
        .collect::<Vec<_>>()[..]
    {
        [set, name, _, value] if set.is("set") && name.is("client_encoding") => {
            Some((range.start, value.text.to_lowercase().replace(['\'', '-', '_'], "")))
        }
        _ => None,
    };
    let settings: Vec<_> =
        sql::split(&file.text).statements.into_iter().filter_map(setting).collect();
    let mut text =
        file.text[..settings.first().map_or(file.text.len(), |(start, _)| *start)].to_owned();
    for (place, (start, encoding)) in settings.iter().enumerate() {
        let stretch =
            &file.text[*start..settings.get(place + 1).map_or(file.text.len(), |(next, _)| *next)];
        let mismatch = format!("the file is UTF-8, and this says that it is {encoding}");
        match encoding.as_str() {
            _ if stretch.is_ascii() => text += stretch,
            "utf8" | "unicode" | "sqlascii" | "default" => text += stretch,
            "latin1" | "iso88591" => {
                text.extend(stretch.bytes().map(char::from));
                let message = format!(
                    "{mismatch}, so its accented letters are garbled, as psql garbles them; remove the line to keep them"
                );
                notices.push(Notice { message, place: Some(file.place(*start)) });
            }
            _ => return Err(Error::new(mismatch).at(file.place(*start)).hint("remove the line")),
        }
    }
    Ok(Cow::Owned(Source::new(&file.path, text)))
}
