//! Flaws in a column: its type, its codecs and its name.

use yodel_core::lint::is_sensitive_name;

use super::{Inspection, NAMES, rules};
use crate::model::{CONSTRAINT, Clause, Column};
use crate::sql::{Argument, Cursor, Kind, TokenKind, Type, tokenize};

impl Inspection<'_> {
    pub(super) fn columns(&mut self) {
        let object = self.object;
        for (index, column) in object.columns.iter().enumerate() {
            if object.position(&column.name) != Some(index) {
                self.flag(
                    &rules::REPEATED_COLUMN,
                    Some(&column.name),
                    format!("column {} is repeated", column.quoted()),
                );
            }
            if let Some(of) = column.data_type() {
                self.data_type(column, &of);
            }
            self.codecs(column);
            if object.kind == Kind::Table && object.holds_rows() {
                self.sensitivity(column);
                self.cardinality(column);
            }
        }
    }

    fn data_type(&mut self, column: &Column, of: &Type) {
        let (part, name) = (Some(&*column.name), column.quoted());
        if !NAMES.has("type", &of.name) {
            return self.flag_unknown(
                &rules::UNKNOWN_TYPE,
                part,
                &format!("column {name} has"),
                ["type", &of.name],
            );
        }
        let (first, members) = (of.number(0), of.members().count());
        let fits = match &*of.name {
            "Decimal" => first
                .zip(of.number(1))
                .is_some_and(|(digits, scale)| (1..=76).contains(&digits) && scale <= digits),
            "DateTime64" | "Time64" => first.is_some_and(|digits| digits <= 9),
            "FixedString" => first.is_some_and(|bytes| bytes > 0),
            "Array" | "Nullable" | "LowCardinality" => members == 1 && of.arguments.len() == 1,
            "Map" => members == 2 && of.arguments.len() == 2,
            "Enum8" | "Enum16" => {
                let limit = if of.name == "Enum8" { 128 } else { 32_768 };
                let is_single = |(number, label)| {
                    of.labels().filter(|(n, l)| *n == number || *l == label).count() == 1
                };
                !of.arguments.is_empty()
                    && of
                        .labels()
                        .all(|label| (-limit..limit).contains(&label.0) && is_single(label))
            }
            "Date" | "Date32" | "UUID" | "Bool" | "IPv4" | "IPv6" => of.arguments.is_empty(),
            _ => true,
        };
        if !fits {
            self.flag(
                &rules::TYPE_PARAMETERS,
                part,
                format!("column {name} has {of}, whose parameters are wrong"),
            );
        }
        for argument in &of.arguments {
            let Argument::Type(_, member) = argument else { continue };
            let containers = ["Array", "Map", "Nested", "LowCardinality", "Variant", "Nullable"];
            if of.name == "Nullable" && containers.contains(&&*member.name) {
                self.flag(&rules::NULLABLE_CONTAINER, part, format!("column {name} has {of}"));
            }
            self.data_type(column, member);
        }
    }

    fn codecs(&mut self, column: &Column) {
        let text = column.get(Clause::Codec).unwrap_or_default();
        let (tokens, part) = (tokenize(text), Some(&*column.name));
        for mut codec in Cursor::new(text, &tokens).list() {
            let (written, name) = (codec.text(), codec.take(1).text());
            let first = codec
                .group()
                .and_then(|inside| inside.peek())
                .map(|token| token.text.parse::<u32>().ok());
            let fits = match (&*name, first) {
                ("ZSTD", Some(level)) => level.is_some_and(|level| level <= 22),
                ("LZ4HC", Some(level)) => level.is_some_and(|level| level <= 12),
                ("Delta" | "DoubleDelta" | "Gorilla", Some(bytes)) => {
                    matches!(bytes, Some(1 | 2 | 4 | 8))
                }
                ("LZ4" | "NONE" | "GCD", Some(_)) => false,
                _ => true,
            };
            if !NAMES.has("codec", &name) && name != "Default" {
                self.flag_unknown(
                    &rules::UNKNOWN_CODEC,
                    part,
                    &format!("column {} has", column.quoted()),
                    ["codec", &name],
                );
            } else if !fits {
                self.flag(
                    &rules::CODEC_PARAMETERS,
                    part,
                    format!("column {} has {written}, whose parameters are wrong", column.quoted()),
                );
            }
        }
    }

    fn sensitivity(&mut self, column: &Column) {
        let is_marked =
            [Clause::Comment, Clause::Ttl].iter().any(|clause| column.clauses.has(*clause))
                || self.object.clauses.has(Clause::Ttl)
                || column.get(Clause::Codec).is_some_and(|codecs| codecs.contains("AES_"));
        if is_sensitive_name(&column.name) && !is_marked {
            let message =
                format!("column {} has no comment, TTL or encrypting codec", column.quoted());
            self.flag(&rules::SENSITIVE_COLUMN, Some(&column.name), message);
        }
    }

    fn cardinality(&mut self, column: &Column) {
        let values = |body: &str| {
            let tokens = tokenize(body);
            let [check, name, word, list @ ..] = &tokens[..] else { return None };
            let is_list = list
                .iter()
                .all(|token| matches!(token.kind, TokenKind::String | TokenKind::Symbol));
            let count = list.iter().filter(|token| token.kind == TokenKind::String).count();
            (check.is("CHECK") && name.value() == column.name && word.is("IN") && is_list)
                .then_some(count)
        };
        let checks = self.object.parts.iter().filter(|part| part.kind == CONSTRAINT);
        let fewest =
            checks.filter_map(|check| values(&check.body)).min().filter(|count| *count <= 100);
        if let Some(count) =
            fewest.filter(|_| column.data_type().is_some_and(|of| of.name == "String"))
        {
            let message =
                format!("column {} is a String with only {count} values", column.quoted());
            self.flag(&rules::FEW_VALUES, Some(&column.name), message);
        }
    }
}
