//! Reads a constraint, and names it as the server would.

use pg_query::Node;
use pg_query::protobuf::{CollateClause, ConstrType, Constraint as Written};

use super::create::Pending;
use super::{Constraint, Foreign, KeyRole, NotNull, Table, Test};
use crate::model::kinds::options::Options;
use crate::model::kinds::shape::{Element, Shape, Target};
use crate::model::name::choose_name;
use crate::model::run::{Ran, Run, invalid, required};
use crate::model::{Catalog, Key, Kind, Object};
use crate::sql::{Span, each, given, name_parts, quote_ident, strings};

/// The clauses of a column or a domain, each with its text. `DEFERRABLE` joins the one before it.
pub fn clauses_of<'a>(
    nodes: &[Node],
    collation: Option<&CollateClause>,
    whole: Span<'a>,
) -> Vec<(Written, Span<'a>)> {
    let starts: Vec<_> = each!(nodes, Constraint)
        .map(|clause| clause.location)
        .chain(collation.map(|clause| clause.location))
        .collect();
    let mut clauses: Vec<(Written, Span)> = Vec::new();
    for clause in each!(nodes, Constraint) {
        match (clause.contype(), clauses.last_mut()) {
            (ConstrType::ConstrAttrDeferrable, Some((last, _))) => last.deferrable = true,
            (ConstrType::ConstrAttrDeferred, Some((last, _))) => {
                (last.deferrable, last.initdeferred) = (true, true)
            }
            (ConstrType::ConstrAttrNotEnforced, Some((last, _))) => {
                (last.is_enforced, last.skip_validation) = (false, true)
            }
            (
                ConstrType::ConstrAttrNotDeferrable
                | ConstrType::ConstrAttrImmediate
                | ConstrType::ConstrAttrEnforced,
                _,
            ) => {}
            _ => {
                let end = starts
                    .iter()
                    .filter(|start| **start > clause.location)
                    .min()
                    .and_then(|end| usize::try_from(*end).ok());
                clauses.push((
                    (**clause).clone(),
                    whole.at(clause.location).until(end.unwrap_or(usize::MAX)),
                ));
            }
        }
    }
    clauses
}

/// Gives each foreign key that names no columns those of its target's primary key.
pub fn complete_foreign_keys(catalog: &mut Catalog) {
    let is_open = |constraint: &Constraint| {
        constraint.foreign().is_some_and(|foreign| foreign.target_columns.is_empty())
    };
    let open = catalog.objects().filter(|object| {
        object.body.get::<Table>().is_some_and(|table| table.constraints.values().any(is_open))
    });
    for mut object in open.map(|object| Object::clone(object)).collect::<Vec<_>>() {
        for constraint in object
            .body
            .get_mut::<Table>()
            .into_iter()
            .flat_map(|table| table.constraints.values_mut())
        {
            if let Test::Foreign(foreign) = &mut constraint.test
                && foreign.target_columns.is_empty()
            {
                foreign.target_columns =
                    catalog.table(&foreign.target).and_then(Table::primary_key).unwrap_or_default();
            }
        }
        catalog.put(object);
    }
}

fn action(letter: &str) -> Option<&'static str> {
    match letter {
        "r" => Some("RESTRICT"),
        "c" => Some("CASCADE"),
        "n" => Some("SET NULL"),
        "d" => Some("SET DEFAULT"),
        _ => None,
    }
}

impl Constraint {
    /// The name that the server makes up for it.
    pub fn usual_name(&self, key: &Key, is_taken: impl Fn(&str) -> bool) -> String {
        let (part, label) = match &self.test {
            Test::Check { code, .. } => match &code.column_names()[..] {
                [only] if key.kind != Kind::Domain => (only.clone(), "check"),
                _ => (String::new(), "check"),
            },
            Test::Key { role: KeyRole::Primary, .. } => (String::new(), "pkey"),
            Test::Key { role: KeyRole::Unique, shape, .. } => (shape.name_part(), "key"),
            Test::Key { shape, .. } => (shape.name_part(), "excl"),
            Test::Foreign(foreign) => (foreign.columns.join("_"), "fkey"),
        };
        choose_name(&key.name.name, &part, label, is_taken)
    }
}

impl<'a> Run<'a> {
    pub fn read_constraint(
        &mut self,
        key: &Key,
        table: &Table,
        written: &Written,
        text: Span,
        column: Option<&str>,
    ) -> Ran<Constraint> {
        let columns = |listed: &[Node]| {
            let names = column.map_or_else(|| strings(listed), |column| vec![column.to_owned()]);
            names
                .iter()
                .try_for_each(|name| {
                    table
                        .column(key, name)
                        .map(drop)
                        .map_err(|refusal| refusal.at(written.location))
                })
                .map(|()| names)
        };
        let test = match written.contype() {
            ConstrType::ConstrCheck => Test::Check {
                code: self.expression(text.group()),
                no_inherit: written.is_no_inherit,
            },
            ConstrType::ConstrForeign => Test::Foreign(self.read_foreign(
                key,
                table,
                written,
                columns(&written.fk_attrs)?,
            )?),
            ConstrType::ConstrExclusion => {
                let keys = each!(written.exclusions, List).zip(text.group().items()).map(
                    |(pair, text)| {
                        let mut element = Element::read(
                            self,
                            required(each!(pair.items, IndexElem).next())?,
                            text,
                            Some(table),
                        );
                        element.operator =
                            Some(self.reference(
                                Kind::Operator,
                                &name_parts(required(pair.items.last())?),
                            ));
                        Ok(element)
                    },
                );
                let shape = Shape {
                    method: given(&written.access_method).filter(|method| method != "btree"),
                    predicate: written
                        .where_clause
                        .as_ref()
                        .map(|_| self.expression(text.after("where").group())),
                    ..self.shape_of(written, keys.collect::<Ran<_>>()?)
                };
                Test::Key { role: KeyRole::Exclusion, shape, without_overlaps: false }
            }
            ConstrType::ConstrPrimary | ConstrType::ConstrUnique => {
                let role = if written.contype() == ConstrType::ConstrPrimary {
                    KeyRole::Primary
                } else {
                    KeyRole::Unique
                };
                let keys = columns(&written.keys)?
                    .into_iter()
                    .map(|name| Element::of(Target::Column(name)))
                    .collect();
                Test::Key {
                    role,
                    shape: Shape { unique: true, ..self.shape_of(written, keys) },
                    without_overlaps: written.without_overlaps,
                }
            }
            _ => return Err(invalid("this clause cannot stand here").at(written.location)),
        };
        let is_enforced =
            written.is_enforced || matches!(test, Test::Key { .. }) || key.kind == Kind::Domain;
        Ok(Constraint {
            is_deferrable: written.deferrable,
            is_deferred: written.initdeferred,
            is_valid: !written.skip_validation,
            is_enforced,
            ..Constraint::of(test)
        })
    }

    fn shape_of(&self, written: &Written, keys: Vec<Element>) -> Shape {
        Shape {
            nulls_not_distinct: written.nulls_not_distinct,
            keys,
            include: strings(&written.including),
            options: Options::of(&written.options),
            tablespace: self.tablespace(&written.indexspace),
            ..Shape::default()
        }
    }

    fn read_foreign(
        &mut self,
        key: &Key,
        table: &Table,
        written: &Written,
        columns: Vec<String>,
    ) -> Ran<Foreign> {
        let relation = required(written.pktable.as_ref())?;
        let is_own = relation.schemaname.is_empty()
            && relation.relname == key.name.name
            && self.catalog().relation(&self.relation_name(relation)).is_none();
        let target = if is_own { key.name.clone() } else { self.relation_name(relation) };
        if target != key.name {
            if !self.lenient
                && relation.schemaname.is_empty()
                && self.model.session.search_path.len() > 1
            {
                self.relation(&written.pktable)?;
            }
            self.assume(&target, true).map_err(|refusal| refusal.at(relation.location))?;
        }
        let mut target_columns = strings(&written.pk_attrs);
        if target_columns.is_empty() {
            let referenced =
                if target == key.name { Some(table) } else { self.catalog().table(&target) };
            target_columns = referenced.and_then(Table::primary_key).unwrap_or_default();
        }
        Ok(Foreign {
            columns,
            target,
            target_columns,
            has_period: written.fk_with_period,
            matches_fully: written.fk_matchtype == "f",
            on_update: action(&written.fk_upd_action),
            on_delete: action(&written.fk_del_action),
            set_columns: strings(&written.fk_del_set_cols),
        })
    }

    /// Returns its name, unless a guard skips it. An empty `name` is for the server to choose.
    pub fn insert_constraint(
        &mut self,
        key: &Key,
        table: &mut Table,
        name: &str,
        constraint: Constraint,
    ) -> Ran<Option<String>> {
        let (catalog, is_index) = (self.catalog(), constraint.shape().is_some());
        let is_relation =
            |name: &str| is_index && catalog.relation(&key.name.sibling(name)).is_some();
        let is_taken = |name: &str| {
            table.constraints.contains_key(name)
                || is_relation(name)
                || catalog.holders(&key.name.sibling(name)).iter().any(|holder| holder != key)
        };
        let name = given(name).unwrap_or_else(|| constraint.usual_name(key, is_taken));
        let is_merged = table
            .constraints
            .get(&name)
            .is_some_and(|old| *old.is_inherited && old.is_like(&constraint));
        let is_held = is_index
            && catalog
                .holder_of_relation(&key.name.sibling(&name))
                .is_some_and(|holder| holder != key);
        if (table.constraints.contains_key(&name) && !is_merged) || is_relation(&name) || is_held {
            return self
                .duplicate(format_args!("constraint {} of {key}", quote_ident(&name)))
                .map(|()| None);
        }
        if constraint.is_primary() {
            if table.primary_key().is_some() {
                return self.duplicate(format_args!("the primary key of {key}")).map(|()| None);
            }
            for column in constraint.shape().and_then(Shape::unique_columns).unwrap_or_default() {
                table.column_mut(key, &column)?.not_null.get_or_insert_default();
            }
        }
        table.constraints.insert(name.clone(), constraint);
        Ok(Some(name))
    }

    /// Adds constraints in the order in which the server names them. Returns those names.
    pub(super) fn add_at_creation(
        &mut self,
        key: &Key,
        table: &mut Table,
        mut pending: Vec<Pending<'a>>,
    ) -> Ran<Vec<String>> {
        pending.sort_by_key(|(written, ..)| match written.contype() {
            ConstrType::ConstrNotnull | ConstrType::ConstrCheck => 0,
            ConstrType::ConstrPrimary => 1,
            ConstrType::ConstrForeign => 3,
            _ => 2,
        });
        let mut read: Vec<(String, Constraint)> = Vec::new();
        let mut names = Vec::new();
        let (foreign, others): (Vec<_>, Vec<_>) = pending
            .into_iter()
            .partition(|(written, ..)| written.contype() == ConstrType::ConstrForeign);
        for group in [others, foreign] {
            for (written, text, column) in group {
                if written.contype() == ConstrType::ConstrNotnull {
                    let name = required(strings(&written.keys).pop())?;
                    let not_null = NotNull {
                        no_inherit: written.is_no_inherit,
                        ..NotNull::named(&written.conname, &key.name, &name)
                    };
                    table.column_mut(key, &name)?.not_null = Some(not_null);
                    continue;
                }
                let mut constraint =
                    self.read_constraint(key, table, &written, text, column.as_deref())?;
                constraint.is_valid = constraint.is_enforced;
                // One index serves two keys that are alike.
                let is_twin = |other: &Constraint| {
                    other.shape().zip(constraint.shape()).is_some_and(|(a, b)| a.is_built_like(b))
                        && other.is_deferrable == constraint.is_deferrable
                };
                match read.iter_mut().find(|(_, other)| is_twin(other) && !constraint.is_primary())
                {
                    Some((name, _)) if name.is_empty() => *name = written.conname,
                    Some(_) => {}
                    None => read.push((written.conname, constraint)),
                }
            }
            for (name, constraint) in read.drain(..) {
                names.extend(self.insert_constraint(key, table, &name, constraint)?);
            }
        }
        Ok(names)
    }
}
