//! Schema files, read in path order. A statement waits for the object that it names.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use yodel_core::{Error, Notice, Result, Schema, Source};

use super::annotations::Annotations;
use super::run::Fault;
use super::{Key, Model};
use crate::lint::rules::DECLARED_TWICE;
use crate::sql::{self, safe_place};

struct Statement<'a> {
    /// Its place among all statements.
    number: usize,
    file: &'a Source,
    range: Range<usize>,
    /// What the `SET` and `USE` statements before it in its file say.
    session: super::Session,
}

pub fn declare(files: &[Source]) -> Result<(Model, Vec<Notice>)> {
    let mut reader = Reader::default();
    let mut number = 0;
    for file in files {
        reader.model.session = Default::default();
        for range in sql::split(&file.text) {
            let session = reader.model.session.clone();
            reader.read(Statement { number, file, range, session })?;
            number += 1;
        }
    }
    let stuck =
        reader.waiting.into_values().flatten().min_by_key(|(statement, _)| statement.number);
    if let Some((statement, fault)) = stuck {
        return Err(error_of(&statement, fault));
    }
    let notice = |(count, first): (usize, Statement)| Notice {
        message: match count {
            1 => "a statement is left out, as it is about rows or the server, not the schema"
                .to_owned(),
            _ => format!(
                "{count} statements are left out, as they are about rows or the server, not the schema"
            ),
        },
        place: Some(safe_place(first.file, first.range.start)),
    };
    reader.model.end_migration();
    Ok((reader.model, reader.left_out.map(notice).into_iter().collect()))
}

#[derive(Default)]
struct Reader<'a> {
    model: Model,
    waiting: BTreeMap<Key, Vec<(Statement<'a>, Fault)>>,
    /// How many, and the first.
    left_out: Option<(usize, Statement<'a>)>,
}

impl<'a> Reader<'a> {
    /// Runs a statement, and then those that waited for what it changed.
    fn read(&mut self, statement: Statement<'a>) -> Result<()> {
        let (newest, mut session) = (statement.number, statement.session.clone());
        let mut ready = VecDeque::from([statement]);
        while let Some(statement) = ready.pop_front() {
            let Statement { file, range, .. } = &statement;
            self.model.session = statement.session.clone();
            let annotations = Annotations { file: &file.text, start: range.start };
            match self.model.run(&file.text[range.clone()], Some(annotations)) {
                Ok(effect) => {
                    if statement.number == newest {
                        session = self.model.session.clone();
                    }
                    let changed = std::mem::take(&mut self.model.touched);
                    if effect.inserts || changed.is_empty() && effect.scans {
                        self.left_out.get_or_insert((0, statement)).0 += 1;
                    }
                    let woken = changed
                        .iter()
                        .filter_map(|(kind, name)| self.waiting.remove(&Key::new(*kind, name)));
                    ready.extend(woken.flatten().map(|(statement, _)| statement));
                }
                Err(fault) => match fault.awaits.clone() {
                    Some(key) => self.waiting.entry(*key).or_default().push((statement, fault)),
                    None => return Err(error_of(&statement, fault)),
                },
            }
        }
        self.model.session = session;
        Ok(())
    }
}

fn error_of(statement: &Statement, fault: Fault) -> Error {
    let error = fault.error.within(statement.file, statement.range.start);
    if fault.is_repeat { error.rule(DECLARED_TWICE.id) } else { error }
}
