//! Indexes: objects of their own, unless a constraint owns them.

use std::collections::HashMap;

use yodel_core::ObjectId;

use super::inventory::Relation;
use super::output::{Output, PG_CLASS, Statements};
use super::relations::Table;
use super::{Oid, Setback, is_left_out, json, oid, printed};
use crate::server::Record;
use crate::sql::qualified;

pub struct Index<'a> {
    pub oid: Oid,
    pub name: &'a str,
    definition: &'a str,
    pub is_valid: bool,
    pub is_clustered: bool,
    pub is_replica_identity: bool,
    pub options: Vec<String>,
    tablespace: Option<&'a str>,
    /// On a partition, the index that this one is attached to.
    parent: Option<&'a str>,
    /// Column numbers and their statistics targets.
    statistics: Vec<(i32, i32)>,
}

#[derive(Default)]
pub struct Indexes<'a> {
    by_oid: HashMap<Oid, Index<'a>>,
    by_relation: HashMap<Oid, Vec<Oid>>,
}

impl<'a> Indexes<'a> {
    pub fn of(rows: &'a [Record]) -> Result<Self, Setback> {
        let mut indexes = Self::default();
        for row in rows {
            let index = Index {
                oid: oid(row, 1),
                name: row.text(2),
                definition: printed(row, 3)?,
                is_valid: row.flag(4),
                is_clustered: row.flag(5),
                is_replica_identity: row.flag(6),
                options: json(row, 7).unwrap_or_default(),
                tablespace: row.get(8),
                parent: row.get(9),
                statistics: json(row, 10).unwrap_or_default(),
            };
            indexes.by_relation.entry(oid(row, 0)).or_default().push(index.oid);
            indexes.by_oid.insert(index.oid, index);
        }
        Ok(indexes)
    }

    pub fn get(&self, oid: Oid) -> Option<&Index<'a>> {
        self.by_oid.get(&oid)
    }

    pub fn on(&self, relation: Oid) -> impl Iterator<Item = &Index<'a>> {
        self.by_relation.get(&relation).into_iter().flatten().filter_map(|oid| self.get(*oid))
    }

    /// Adds the indexes of `table` that no constraint owns.
    pub fn write(&self, table: &Relation, owned: &[Oid], output: &mut Output) {
        for index in self.on(table.oid) {
            let id = ObjectId::new("index", qualified(&table.namespace, index.name));
            if owned.contains(&index.oid) {
                if !index.is_valid {
                    output.invalid(table.id.clone(), format!("{id}: state"));
                }
                continue;
            }
            if is_left_out(output.scope, &format!("{}.{}", table.namespace, index.name)) {
                continue;
            }
            if !index.is_valid {
                output.invalid(id.clone(), "state".to_owned());
            }
            // What a failed build left, or a running one has made so far, is not yet an index.
            // A partitioned one is INVALID only until each partition's is attached.
            let is_unfinished = !index.is_valid && table.relkind != 'p';
            if !is_unfinished {
                let sql = index.create(&id.name);
                output.object(id, (PG_CLASS, index.oid), sql);
            }
        }
    }
}

impl Index<'_> {
    fn create(&self, name: &str) -> Statements {
        let mut sql = Statements::of(self.definition);
        self.write_settings(name, &mut sql);
        if let Some(parent) = self.parent {
            sql.push(format_args!("ALTER INDEX {parent} ATTACH PARTITION {name}"));
        }
        sql
    }

    fn write_settings(&self, name: &str, sql: &mut Statements) {
        if let Some(tablespace) = self.tablespace {
            sql.push(format_args!("ALTER INDEX {name} SET TABLESPACE {tablespace}"));
        }
        for (column, target) in &self.statistics {
            sql.push(format_args!(
                "ALTER INDEX {name} ALTER COLUMN {column} SET STATISTICS {target}"
            ));
        }
    }
}

impl Table<'_> {
    pub fn write_index_of_constraint(&mut self, index: &Index) {
        let name = qualified(&self.relation.namespace, index.name);
        index.write_settings(&name, &mut self.sql);
        self.remarks.write((PG_CLASS, index.oid, 0), format_args!("INDEX {name}"), &mut self.sql);
    }
}
