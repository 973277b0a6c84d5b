//! `DROP`, `DETACH`, `RENAME` and `EXCHANGE`: what takes an object from its name.

use std::sync::Arc;

use super::judge::{lose, record};
use super::{Fault, Ran, Statement, rules};
use crate::model::{Key, Model};
use crate::sql::{Kind, Name, Verb};

impl Model {
    pub(super) fn remove(&mut self, statement: &mut Statement) -> Ran {
        let mut keys = Vec::new();
        for index in 0..statement.head.names.len() {
            let (key, offset) = statement.key(index)?;
            if !statement.head.guarded {
                self.existing(&key, offset)?;
            }
            keys.push(key);
        }
        let drops = statement.head.verb == Verb::Drop;
        for key in keys {
            let object = self.get(&key);
            object.inspect(|object| statement.is_about(object));
            let effect = &mut statement.effect;
            let pauses_stream = !drops && object.is_some_and(|view| self.follows_a_stream(view));
            record(effect, if pauses_stream { &rules::STREAM } else { &rules::DROP });
            let lost = match (object, key.space) {
                (_, Kind::Database) => Some(format!("every table of database {}", key.name)),
                (Some(held), _) if held.holds_rows() => Some(format!("the rows of {}", held.id())),
                (Some(view), _) if view.kind == Kind::MaterializedView => {
                    Some(format!("the rows that {} would have written", view.id()))
                }
                // The server may have one that the schema does not.
                (None, Kind::Table) => Some(format!("the rows of {}, if it exists", key.name)),
                _ => None,
            };
            lost.filter(|_| drops).into_iter().for_each(|what| lose(effect, what));
            let inside = if key.space == Kind::Database {
                self.in_database(&key.name.name)
            } else {
                Vec::new()
            };
            for key in inside.into_iter().chain([key]) {
                let object = self.take(&key).filter(|_| !drops);
                self.detached.extend(object.map(|object| (key, object)));
            }
        }
        Ok(())
    }

    pub(super) fn rename(&mut self, statement: &mut Statement) -> Ran {
        let mut pairs = Vec::new();
        for index in (0..statement.head.names.len()).step_by(2) {
            pairs.push((statement.key(index)?, statement.key(index + 1)?));
        }
        let exchanges = statement.head.verb == Verb::Exchange;
        // One pair may free or make the name that the next needs.
        let before = (pairs.len() > 1).then(|| self.clone());
        let mut back = Vec::new();
        for ((from, from_at), (to, to_at)) in pairs {
            if statement.head.guarded && self.get(&from).is_none() {
                continue;
            }
            let checked =
                self.existing(&from, from_at).and_then(|object| match self.existing(&to, to_at) {
                    Ok(taken) if !exchanges => {
                        Err(Fault::new(to_at, format!("{} already exists", taken.id()))
                            .awaiting(to.clone()))
                    }
                    Err(missing) if exchanges => Err(missing),
                    _ => Ok(object),
                });
            match checked {
                Ok(object) => statement.is_about(object),
                Err(fault) => {
                    before.into_iter().for_each(|before| *self = before);
                    return Err(fault);
                }
            }
            let mut moves = vec![(from.clone(), to.name.clone())];
            moves.extend(exchanges.then(|| (to.clone(), from.name.clone())));
            if from.space == Kind::Database {
                let moved = |key: Key| (key.clone(), Name::new(&to.name.name, key.name.name));
                moves.extend(self.in_database(&from.name.name).into_iter().map(moved));
            }
            self.give_names(moves);
            let is_database = from.space == Kind::Database;
            record(
                &mut statement.effect,
                if is_database { &rules::RENAME_DATABASE } else { &rules::RENAME },
            );
            back.insert(
                0,
                format!("{} {} {}", to.name, if exchanges { "AND" } else { "TO" }, from.name),
            );
        }
        let words = match statement.head.kind {
            Some(Kind::Database) => "RENAME DATABASE",
            _ if exchanges => "EXCHANGE TABLES",
            _ => "RENAME TABLE",
        };
        let settings = if statement.body.is_empty() {
            String::new()
        } else {
            format!(" {}", statement.body.text())
        };
        statement
            .effect
            .undo
            .extend((!back.is_empty()).then(|| format!("{words} {}{settings}", back.join(", "))));
        Ok(())
    }

    fn give_names(&mut self, moves: Vec<(Key, Name)>) {
        let taken: Vec<_> =
            moves.into_iter().filter_map(|(key, name)| Some((self.take(&key)?, name))).collect();
        for (object, name) in taken {
            let mut object = Arc::unwrap_or_clone(object);
            self.fresh.remove(&name);
            self.fresh.remove(&object.name);
            object.previously.push(std::mem::replace(&mut object.name, name));
            self.put(object);
        }
    }
}
