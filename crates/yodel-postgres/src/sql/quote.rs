//! The one place where names and values become SQL.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::LazyLock;

/// The keywords of PostgreSQL 18 that are not free for use as every kind of name.
const KEYWORDS: &str = "\
    all analyse analyze and any array as asc asymmetric authorization between bigint binary bit \
    boolean both case cast char character check coalesce collate collation column concurrently \
    constraint create cross current_catalog current_date current_role current_schema \
    current_time current_timestamp current_user dec decimal default deferrable desc distinct do \
    else end except exists extract false fetch float for foreign freeze from full grant \
    greatest group grouping having ilike in initially inner inout int integer intersect \
    interval into is isnull join json json_array json_arrayagg json_exists json_object \
    json_objectagg json_query json_scalar json_serialize json_table json_value lateral leading \
    least left like limit localtime localtimestamp merge_action national natural nchar none \
    normalize not notnull null nullif numeric offset on only or order out outer overlaps \
    overlay placing position precision primary real references returning right row select \
    session_user setof similar smallint some substring symmetric system_user table tablesample \
    then time timestamp to trailing treat trim true union unique user using values varchar \
    variadic verbose when where window with xmlattributes xmlconcat xmlelement xmlexists \
    xmlforest xmlnamespaces xmlparse xmlpi xmlroot xmlserialize xmltable";

/// A name, quoted only where PostgreSQL 18's `quote_ident` would quote it.
pub fn quote_ident(name: &str) -> Cow<'_, str> {
    static RESERVED: LazyLock<HashSet<&str>> = LazyLock::new(|| KEYWORDS.split(' ').collect());
    let plain = name.starts_with(|c: char| c.is_ascii_lowercase() || c == '_')
        && name.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'_')
        && !RESERVED.contains(name);
    if plain { name.into() } else { format!("\"{}\"", name.replace('"', "\"\"")).into() }
}

/// `schema.name`, each part quoted where needed.
pub fn qualified(schema: &str, name: &str) -> String {
    [&quote_ident(schema), ".", &quote_ident(name)].concat()
}

/// A string constant that means the same under any `standard_conforming_strings`.
pub fn quote_literal(text: &str) -> String {
    let doubled = text.replace('\'', "''");
    if text.contains(['\\', '\r']) {
        // A bare carriage return would not survive a checkout that changes line ends.
        format!("E'{}'", doubled.replace('\\', "\\\\").replace('\r', "\\r"))
    } else {
        format!("'{doubled}'")
    }
}

/// A routine's body between dollar quotes that it does not contain.
pub fn quote_body(body: &str) -> String {
    if body.contains('\r') {
        return quote_literal(body);
    }
    let mut tag = "$$".to_owned();
    while format!("{body}{tag}").find(&tag) != Some(body.len()) {
        tag.insert(1, '_');
    }
    format!("{tag}{body}{tag}")
}

#[cfg(test)]
mod tests {
    use pg_query::protobuf::KeywordKind;

    use super::*;

    #[test]
    fn names_are_quoted_only_where_needed() {
        for (name, written) in
            [("a_1", "a_1"), ("name", "name"), ("A", "\"A\""), ("1a", "\"1a\""), ("\"", "\"\"\"\"")]
        {
            assert_eq!(quote_ident(name), written);
        }
    }

    #[test]
    fn the_parser_reserves_every_listed_keyword() {
        for token in pg_query::scan_tokens(KEYWORDS).unwrap() {
            assert!(token.keyword_kind() > KeywordKind::UnreservedKeyword, "{token:?}");
        }
    }

    #[test]
    fn text_cannot_end_its_quotes() {
        assert_eq!(quote_literal("it's \\"), "E'it''s \\\\'");
        assert_eq!(quote_body("a $$ b"), "$_$a $$ b$_$");
        assert_eq!(quote_body("ends in $"), "$_$ends in $$_$");
    }
}
