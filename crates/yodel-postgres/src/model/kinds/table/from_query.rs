//! `CREATE TABLE … AS`, where the query states the type of each column.

use pg_query::protobuf::{CreateTableAsStmt, IntoClause, SelectStmt, a_const::Val};
use pg_query::{Node, NodeEnum};

use super::{Column, Table};
use crate::model::kinds::options::Options;
use crate::model::name::TEMPORARY;
use crate::model::run::{IfExists, Ran, Run, invalid, required};
use crate::model::{Code, Key, Kind, Name, Object, Type};
use crate::sql::{each, one, strings};

impl Run<'_> {
    pub fn create_table_from_query(
        &mut self,
        name: Name,
        statement: &CreateTableAsStmt,
        into: &IntoClause,
    ) -> Ran {
        let (key, relation) = (Key::new(Kind::Table, name), required(into.rel.as_ref())?);
        if key.name.schema == TEMPORARY {
            self.query();
            self.put(Object::new(key, Table::default()));
            return Ok(());
        }
        let select = one!(statement.query, SelectStmt);
        let source = select
            .filter(|select| select.from_clause.len() == 1)
            .and_then(|select| one!(select.from_clause, RangeVar));
        let source = source.map(|source| self.relation(&Some(source.clone())));
        let source = if self.lenient { source.and_then(Result::ok) } else { source.transpose()? };
        let text = self
            .text
            .at(relation.location)
            .after("as")
            .strip_suffix(&["with", "data"])
            .strip_suffix(&["with", "no", "data"]);
        let outputs = self.qualified(Code::query(text.text())).bind(self.catalog(), None).outputs;
        let source = source
            .and_then(|source| self.catalog().table(&source.name))
            .filter(|source| source.query.is_none());
        let Some((columns, outputs)) =
            select.and_then(|select| self.selected_columns(select, source)).zip(outputs)
        else {
            let refusal = invalid("yodel cannot tell the types of this table's columns")
                .hint("list the columns, or cast each one in the query");
            return if self.is_migrating() { self.unknown() } else { Err(refusal) };
        };
        let aliases = strings(&into.col_names);
        let names = aliases
            .iter()
            .cloned()
            .chain(outputs.into_iter().skip(aliases.len()).map(|output| output.name));
        let mut table = Table {
            unlogged: relation.relpersistence == "u",
            options: Options::of(&into.options),
            ..Table::default()
        };
        (table.access_method, table.tablespace) =
            (self.access_method(&into.access_method), self.tablespace(&into.table_space_name));
        table.columns.extend(names.zip(columns));
        if !into.skip_data {
            self.left_out.push("data");
            self.effect.inserts = true;
            self.query();
        }
        self.add(key, IfExists::of(statement.if_not_exists, false), table)
    }

    fn selected_columns(&self, select: &SelectStmt, source: Option<&Table>) -> Option<Vec<Column>> {
        let copy = |column: &Column| Column {
            data_type: column.data_type.clone(),
            collation: column.collation.clone(),
            ..Column::default()
        };
        let selected = |value: &Node| {
            let data_type = match value.node.as_ref()? {
                NodeEnum::ColumnRef(column) if one!(column.fields, AStar).is_some() => {
                    return Some(source?.columns.values().map(copy).collect());
                }
                NodeEnum::ColumnRef(column) => {
                    return Some(vec![copy(source?.columns.get(strings(&column.fields).last()?)?)]);
                }
                NodeEnum::TypeCast(cast) => self.data_type(cast.type_name.as_ref()?).ok()?,
                NodeEnum::AConst(constant) => {
                    Type::named(Name::bare(match constant.val.as_ref()? {
                        Val::Ival(_) => "int4",
                        Val::Sval(_) => "text",
                        Val::Boolval(_) => "bool",
                        _ => return None,
                    }))
                }
                _ => return None,
            };
            Some(vec![Column { data_type, ..Column::default() }])
        };
        let columns = each!(select.target_list, ResTarget)
            .map(|target| selected(target.val.as_deref()?))
            .collect::<Option<Vec<_>>>()?;
        (!columns.is_empty()).then(|| columns.concat())
    }
}
