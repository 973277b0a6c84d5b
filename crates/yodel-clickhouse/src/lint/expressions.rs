//! Flaws in a table's expressions: columns and functions that are not there.

use yodel_core::lint::LintRule;

use super::{Inspection, NAMES, rules};
use crate::model::{Clause, Key};
use crate::sql::{Atom, Kind, Meaning, Name, function_name, quote_ident, time_unit, tokenize};

/// Words before a bracket that call nothing.
const SYNTAX: [&str; 20] = [
    "AND", "OR", "NOT", "IN", "LIKE", "ILIKE", "BETWEEN", "CASE", "WHEN", "THEN", "ELSE", "WHERE",
    "BY", "CODEC", "INTERVAL", "AS", "FROM", "SELECT", "DATEADD", "DATESUB",
];

/// The names in an expression that must be columns.
pub fn columns_of(text: &str) -> Vec<String> {
    let tokens = tokenize(text);
    let mut parameters = Vec::new();
    for (index, _) in tokens.iter().enumerate().filter(|(_, token)| token.is("->")) {
        let before = tokens[..index].iter().rev();
        let count = match before.clone().next() {
            Some(close) if close.is(")") => {
                before.clone().take_while(|token| !token.is("(")).count()
            }
            _ => 1,
        };
        parameters.extend(before.take(count).map(|token| token.value()));
    }
    let is_column = |name: &String| {
        !parameters.contains(name)
            && time_unit(name).is_none()
            && !name.starts_with('_')
            && !["inf", "nan"].contains(&&**name)
    };
    let name = |atom| if let Atom::Name(name) = atom { Some(name) } else { None };
    Meaning::of(text, &|_| None).0.into_iter().filter_map(name).filter(is_column).collect()
}

fn is_built_in(written: &str) -> bool {
    let is_known = |name: &str| {
        NAMES.has("function", name)
            || NAMES.under("function").any(|known| function_name(known) == function_name(name))
    };
    let stem = |suffix: &str| written.strip_suffix(suffix).filter(|stem| !stem.is_empty());
    is_known(written) || NAMES.under("combinator").filter_map(stem).any(is_built_in)
}

impl Inspection<'_> {
    /// Flags each name in `text` that is neither a column nor a part of one.
    pub(super) fn require_columns(
        &mut self,
        rule: &'static LintRule,
        part: Option<&str>,
        place: &str,
        text: &str,
    ) {
        let table = self.object;
        for name in columns_of(text) {
            let is_within = |column: &str| {
                name.strip_prefix(column)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            };
            if !table.columns.is_empty()
                && !table.columns.iter().any(|column| is_within(&column.name))
            {
                self.flag(
                    rule,
                    part,
                    format!("{place} names {}, which is no column", quote_ident(&name)),
                );
            }
        }
    }

    pub(super) fn functions(&mut self) {
        let table = self.object;
        let mut texts: Vec<(Option<&str>, String)> = Vec::new();
        for column in &table.columns {
            let own = column.default_expression().into_iter().chain(column.get(Clause::Ttl));
            texts.extend(own.map(|text| (Some(&*column.name), text.to_owned())));
        }
        texts.extend(
            table
                .parts
                .iter()
                .filter_map(|part| Some((Some(&*part.name), part.index()?.expression))),
        );
        let clauses =
            Clause::KEYS.into_iter().chain([Clause::Ttl]).filter_map(|clause| table.get(clause));
        texts.extend(clauses.map(|text| (None, text.to_owned())));
        for (part, text) in texts {
            for pair in
                tokenize(&text).windows(2).filter(|pair| pair[0].is_name() && pair[1].is("("))
            {
                let name = pair[0].value();
                let is_other = pair[0].is_any(&SYNTAX)
                    || NAMES.has("type", &name)
                    || NAMES.has("codec", &name);
                let is_declared =
                    self.model.get(&Key::new(Kind::Function, &Name::bare(&name))).is_some();
                if !is_other
                    && !is_declared
                    && !is_built_in(&name)
                    && !is_built_in(&name.replace('_', ""))
                {
                    self.flag_unknown(
                        &rules::UNKNOWN_FUNCTION,
                        part,
                        "it calls",
                        ["function", &name],
                    );
                }
            }
        }
    }

    /// Only where the time is a column, or a column and an interval: yodel infers no other type.
    pub(super) fn ttl_type(&mut self, part: Option<&str>, ttl: &str) {
        let tokens = tokenize(ttl);
        let is_alone = match &tokens[..] {
            [_] => true,
            [_, plus, interval, ..] => {
                plus.is("+") && (interval.is("INTERVAL") || interval.text.starts_with("toInterval"))
            }
            _ => false,
        };
        let base = tokens
            .first()
            .filter(|_| is_alone)
            .and_then(|first| self.object.column(&first.value()));
        if let Some((base, of)) = base.and_then(|base| Some((base, base.data_type()?)))
            && !of.values().name.starts_with("Date")
        {
            self.flag(
                &rules::TTL_TYPE,
                part,
                format!("a TTL is based on {}, which is {of}", base.quoted()),
            );
        }
    }
}
