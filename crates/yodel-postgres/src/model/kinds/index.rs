//! Indexes that no constraint owns.

use pg_query::protobuf::{AlterTableCmd, AlterTableType, IndexStmt};
use yodel_core::{Class, Sending};

use super::Change;
use super::options::Options;
use super::shape::{Element, Shape};
use super::table::{ReplicaIdentity, Table};
use crate::model::name::choose_name;
use crate::model::object::{Definition, Properties};
use crate::model::run::{
    ACCESS_EXCLUSIVE, IfExists, Mode, Ran, Run, SHARE, SHARE_UPDATE_EXCLUSIVE, invalid, required,
    rules,
};
use crate::model::{Catalog, Key, Kind, Name, Need, Object, Visitor};
use crate::sql::{each, given, one, scalar};

#[derive(Clone, Debug, PartialEq)]
pub struct Index {
    pub table: Name,
    pub shape: Shape,
    /// On a partition, the index that it is part of.
    pub parent: Option<Name>,
}

impl Index {
    /// Without `ONLY`, the server takes in the matching index of each partition.
    pub fn statements(&self, name: &Name, concurrently: bool, only: bool) -> Vec<String> {
        let on = format!("{}{}", if only { "ONLY " } else { "" }, self.table);
        [vec![self.shape.create_index(concurrently, &name.name, &on)], self.shape.settings(name)]
            .concat()
    }
}

impl Definition for Index {
    fn create(&self, key: &Key, _: &Catalog) -> Vec<String> {
        let attach = self
            .parent
            .as_ref()
            .map(|parent| format!("ALTER INDEX {parent} ATTACH PARTITION {}", key.name));
        self.statements(&key.name, false, false).into_iter().chain(attach).collect()
    }

    fn describe(&self, _: &Key, properties: &mut Properties) {
        properties.text("table", &self.table);
        properties.optional("part of", &self.parent);
        self.shape.describe(&self.table, properties);
    }

    fn visit(&mut self, _: &Key, visitor: &mut dyn Visitor) {
        self.shape.visit(&self.table, visitor);
        visitor.name(Kind::Table, &mut self.table);
        self.parent.iter_mut().for_each(|parent| visitor.link(parent));
    }

    fn offers(&self, _: &Key) -> Vec<Need> {
        Vec::from_iter(
            self.shape.unique_columns().map(|columns| Need::unique(&self.table, columns)),
        )
    }

    fn host<'a>(&'a self, _: &'a Key) -> Option<&'a Name> {
        Some(&self.table)
    }

    /// The link to a parent follows from what is done to that parent.
    fn alter(&self, new: &Self, change: &Change) -> Option<Vec<String>> {
        let is_alike = self.table == new.table
            && self.shape.is_built_like(&new.shape)
            && self.shape.tablespace == new.shape.tablespace;
        is_alike.then(|| new.shape.settings_since(&self.shape, &change.key.name))
    }
}

impl Catalog {
    pub fn table_of_index(&self, index: &Name) -> Option<Name> {
        let own = self
            .relation(index)
            .and_then(|object| object.body.get::<Index>())
            .map(|index| &index.table);
        own.or_else(|| Some(&self.holder_of_relation(index)?.name)).cloned()
    }

    /// The indexes of the partitions of `table` that are part of `index`.
    pub fn indexes_under(&self, table: &Name, index: &Name) -> Vec<Name> {
        let all = self.partitions(table).into_iter().flat_map(|partition| self.indexes(&partition));
        all.filter(|(_, part)| part.parent.as_ref() == Some(index))
            .map(|(name, _)| name.clone())
            .collect()
    }

    pub fn index_name(&self, table: &Name, shape: &Shape, own: Option<&Name>) -> Name {
        let is_taken = |name: &str| {
            let name = table.sibling(name);
            own != Some(&name)
                && (self.relation(&name).is_some() || self.holder_of_relation(&name).is_some())
        };
        table.sibling(&choose_name(&table.name, &shape.name_part(), "idx", is_taken))
    }
}

impl Run<'_> {
    pub fn create_index(&mut self, statement: &IndexStmt) -> Ran {
        let table = self.host(&statement.relation)?;
        let relation = required(statement.relation.as_ref())?;
        let (body, rest) = (self.catalog().table(&table), self.text.at(relation.location));
        let keys = each!(statement.index_params, IndexElem).zip(rest.group().items());
        let shape = Shape {
            unique: statement.unique,
            nulls_not_distinct: statement.nulls_not_distinct,
            method: given(&statement.access_method).filter(|method| method != "btree"),
            keys: keys.map(|(written, text)| Element::read(self, written, text, body)).collect(),
            include: each!(statement.index_including_params, IndexElem)
                .map(|column| column.name.clone())
                .collect(),
            predicate: statement
                .where_clause
                .as_ref()
                .map(|_| self.expression(rest.after("where"))),
            options: Options::of(&statement.options),
            tablespace: self.tablespace(&statement.table_space),
            ..Shape::default()
        };
        let name = given(&statement.idxname).map_or_else(
            || self.catalog().index_name(&table, &shape, None),
            |name| table.sibling(&name),
        );
        let key = Key::new(Kind::Index, name);
        self.effect.sending = if statement.concurrent { Sending::Alone } else { Sending::Normal };
        if !self.may_create(&key, IfExists::of(statement.if_not_exists, false))? {
            return Ok(());
        }
        if let Some(body) =
            self.catalog().table(&table).filter(|body| body.column_names().is_some())
        {
            let owner = self.existing(Kind::Table, table.clone());
            let mut columns = shape
                .keys
                .iter()
                .filter_map(Element::column)
                .chain(shape.include.iter().map(String::as_str));
            columns.try_for_each(|column| body.column(&owner, column).map(drop))?;
        }
        let is_partitioned = self.catalog().is_partitioned(&table);
        if statement.concurrent && is_partitioned && self.is_migrating() {
            return Err(invalid(format!(
                "the server cannot index the partitioned table {table} concurrently"
            ))
            .hint("index each partition first"));
        }
        self.create(
            key.clone(),
            Index { table: table.clone(), shape: shape.clone(), parent: None },
            0,
        );
        if self.is_live(&table) {
            self.effect.rules.retain(|rule| *rule != rules::CREATE.page.rule);
            self.effect.classes.remove(&Class::Create);
        }
        match statement.concurrent {
            true => self.changes(&table, &rules::INDEX_CONCURRENTLY, SHARE_UPDATE_EXCLUSIVE),
            false if is_partitioned => {
                self.changes_as(&table, &rules::INDEX, Class::Metadata, SHARE)
            }
            false => self.note_build(&table),
        }
        if shape.unique && !is_partitioned {
            self.precheck_duplicates(&table, &shape);
        }
        if relation.inh && self.mode != Mode::Restore {
            self.catalog()
                .partitions(&table)
                .iter()
                .try_for_each(|partition| self.index_partition(partition, &key.name, &shape))?;
        }
        Ok(())
    }

    fn note_build(&mut self, table: &Name) {
        self.changes(table, &rules::INDEX, SHARE);
        self.stalls(
            table,
            "for the whole build",
            "add CONCURRENTLY; on a partitioned table, index each partition that way first",
        );
    }

    /// Gives a partition its part of an index: one that it has, or a new one.
    pub fn index_partition(&mut self, partition: &Name, parent: &Name, shape: &Shape) -> Ran {
        let fits = |index: &Index| {
            index
                .parent
                .as_ref()
                .map_or_else(|| index.shape.is_built_like(shape), |linked| linked == parent)
        };
        let mut found: Vec<_> =
            self.catalog().indexes(partition).filter(|(_, index)| fits(index)).collect();
        found.sort_by_key(|(_, index)| index.parent.is_none());
        if let Some(name) = found.first().map(|(name, _)| (*name).clone()) {
            self.lock(partition, SHARE);
            return self.link_index(&name, Some(parent));
        }
        if self
            .catalog()
            .relation(partition)
            .is_some_and(|object| object.key.kind == Kind::ForeignTable)
        {
            return Ok(());
        }
        let name = self.catalog().index_name(partition, shape, None);
        let index =
            Index { table: partition.clone(), shape: shape.clone(), parent: Some(parent.clone()) };
        self.put(Object::new(Key::new(Kind::Index, name.clone()), index));
        if !self.catalog().is_partitioned(partition) && self.is_live(partition) {
            self.note_build(partition);
        }
        self.catalog()
            .partitions(partition)
            .iter()
            .try_for_each(|below| self.index_partition(below, &name, shape))
    }

    pub fn link_index(&mut self, name: &Name, parent: Option<&Name>) -> Ran {
        self.edit(&Key::new(Kind::Index, name.clone()), |_, index: &mut Index| {
            index.parent = parent.cloned();
            Ok(())
        })
    }

    /// `ALTER INDEX`, also of a constraint's index.
    pub fn alter_index(&mut self, name: &Name, command: &AlterTableCmd) -> Ran {
        use AlterTableType::*;
        let holder = self.catalog().holder_of_relation(name).cloned();
        let table = self
            .catalog()
            .table_of_index(name)
            .ok_or_else(|| self.lacking(&Key::new(Kind::Index, name.clone())))?;
        match command.subtype() {
            AtChangeOwner => return self.leave_out("ownership"),
            AtSetTableSpace => self.changes(&table, &rules::RELOCATE, ACCESS_EXCLUSIVE),
            _ => self.changes(name, &rules::PARAMETERS, SHARE_UPDATE_EXCLUSIVE),
        }
        if command.subtype() == AtAttachPartition {
            let part = self.relation_name(required(
                one!(command.def, PartitionCmd).and_then(|attach| attach.name.as_ref()),
            )?);
            // A partition's key is its parent's by its columns.
            let is_key = holder.is_some() && self.catalog().holder_of_relation(&part).is_some();
            return if is_key { Ok(()) } else { self.link_index(&part, Some(name)) };
        }
        let change = |shape: &mut Shape| {
            let listed = one!(command.def, List).map_or(&[][..], |list| &list.items);
            match command.subtype() {
                AtSetRelOptions => shape.options.set(listed),
                AtResetRelOptions => shape.options.reset(listed),
                AtSetTableSpace => {
                    shape.tablespace = given(&command.name).filter(|name| name != "pg_default")
                }
                AtSetStatistics => {
                    shape.statistics.remove(&command.num);
                    shape.statistics.extend(
                        command
                            .def
                            .as_deref()
                            .map(scalar)
                            .filter(|target| target != "-1")
                            .map(|target| (command.num, target)),
                    );
                }
                _ => return Err(invalid("this change does not apply to an index")),
            }
            Ok(())
        };
        match holder {
            Some(holder) => self.edit(&holder, |_, table: &mut Table| {
                change(required(
                    table
                        .constraints
                        .get_mut(&name.name)
                        .and_then(|constraint| constraint.shape_mut()),
                )?)
            }),
            None => self.edit(&Key::new(Kind::Index, name.clone()), |_, index: &mut Index| {
                change(&mut index.shape)
            }),
        }
    }

    pub fn forget_index(&mut self, table: &Name, index: &str) {
        self.repoint_index(table, index, None);
    }

    /// Keeps a table's replica identity and clustering on an index that is renamed or gone.
    pub fn repoint_index(&mut self, table: &Name, old: &str, new: Option<&str>) {
        let Some(object) = self
            .catalog()
            .relation(table)
            .filter(|object| object.body.get::<Table>().is_some_and(|body| body.relies_on(old)))
        else {
            return;
        };
        let mut object = Object::clone(object);
        if let Some(body) = object.body.get_mut::<Table>() {
            body.clustered_on = body
                .clustered_on
                .take()
                .and_then(|index| if index == old { new.map(str::to_owned) } else { Some(index) });
            if body.replica_identity == ReplicaIdentity::Index(old.to_owned()) {
                body.replica_identity = new
                    .map_or(ReplicaIdentity::Nothing, |new| ReplicaIdentity::Index(new.to_owned()));
            }
        }
        self.put(object);
    }
}
