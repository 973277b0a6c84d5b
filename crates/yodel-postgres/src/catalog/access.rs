//! Privileges, default privileges and declared roles, for an environment with `access` on.

use std::collections::BTreeMap;

use yodel_core::{Catalog, Difference, ObjectId, Scope};

use super::inventory::Inventory;
use crate::model::kinds::default_privileges::DefaultPrivileges;
use crate::model::kinds::privileges::{EVERYONE, Privileges, Regrant, vocabulary};
use crate::model::{Key, Kind, Name};
use crate::server::{Failure, Record, Session};
use crate::sql::quote_literal;

pub fn read(
    session: &mut Session,
    scope: &Scope,
    history: &str,
    inventory: &Inventory,
    catalog: &mut Catalog,
) -> Result<(), Failure> {
    // Only adoption may depend on who asks: a digest is the same for the reader and the writer.
    let adopter =
        if scope.known.is_empty() { "to_regrole(quote_ident(current_user))" } else { "NULL" };
    let defaults = include_str!("queries/default_privileges.sql")
        .replace("{adopter}", adopter)
        .replace("{history}", &quote_literal(history));
    let privileges = include_str!("queries/privileges.sql")
        .replace("{mark}", &quote_literal(yodel_core::data::WORKING_MARK));
    let queries = [&privileges, &defaults, include_str!("queries/roles.sql")];
    let mut results = session.query_each(&queries.join(";\n"))?.into_iter();
    let mut next = || results.next().unwrap_or_default();
    let reader = Reader { scope, inventory, version: session.version() };
    reader.privileges(&next(), catalog);
    reader.default_privileges(&next(), catalog);
    reader.roles(&next(), catalog);
    catalog.unread = &[];
    Ok(())
}

struct Reader<'a> {
    scope: &'a Scope,
    inventory: &'a Inventory,
    version: u32,
}

impl Reader<'_> {
    fn covers(&self, schema: &str) -> bool {
        self.inventory.namespaces.values().any(|namespace| namespace.name == schema)
    }

    /// Each row has a grantee, a privilege and its grant option, from column 3 on.
    fn collect<'r>(
        &self,
        kind: Kind,
        rows: impl IntoIterator<Item = (&'r str, &'r Record)>,
    ) -> Privileges {
        let mut privileges = Privileges::default();
        for (column, row) in rows.into_iter().filter(|(_, row)| row.get(4).is_some()) {
            privileges.add(kind, row.text(3), column, row.text(4), row.flag(5));
        }
        if self.version < 170_000 {
            privileges.complete_all(kind);
        }
        privileges
    }

    fn privileges(&self, rows: &[Record], catalog: &mut Catalog) {
        let mut by_object = BTreeMap::<_, Vec<_>>::new();
        rows.iter().for_each(|row| {
            by_object
                .entry(ObjectId::new(row.text(0), row.text(1)))
                .or_default()
                .push((row.text(2), row))
        });
        let sequences: Vec<_> =
            self.inventory.relations.values().filter(|relation| relation.is_sequence()).collect();
        for (object, rows) in by_object {
            let id = ObjectId::new("privileges", object.to_string());
            let is_public = object == ObjectId::new("schema", "public");
            let is_identity = || {
                sequences.iter().any(|sequence| {
                    sequence.id == object && !super::is_left_out(self.scope, &sequence.plain_name())
                })
            };
            let is_known = self.scope.known.contains(&id);
            let Some((kind, (word, _))) =
                Kind::named(&object.kind).and_then(|kind| Some((kind, vocabulary(kind)?)))
            else {
                continue;
            };
            if !(is_known
                || catalog.definitions.contains_key(&object)
                || (is_public && self.covers("public"))
                || (kind == Kind::Sequence && is_identity()))
            {
                continue;
            }
            let mut privileges = self.collect(kind, rows);
            // Before 15, everyone starts with CREATE there.
            let open = (EVERYONE.to_owned(), String::new(), "CREATE");
            if is_public && self.version < 150_000 {
                privileges.closed = privileges.held.remove(&open).is_none();
            } else if is_public {
                privileges.closed = is_known && !privileges.held.contains_key(&open);
            }
            let initial = Privileges::built_in(if is_public { Kind::Type } else { kind });
            let Regrant { revokes, grants } =
                privileges.since(&initial, kind, &format!("{word} {}", object.name));
            catalog.definitions.extend(script([revokes, grants].concat()).map(|sql| (id, sql)));
        }
    }

    fn default_privileges(&self, rows: &[Record], catalog: &mut Catalog) {
        let mut by_key = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for row in rows.iter().filter(|row| row.text(1).is_empty() || self.covers(row.text(1))) {
            let named =
                Key::detailed(Kind::DefaultPrivileges, Name::bare(row.text(1)), row.text(0));
            // Before there is a history, the only role that has any must be the one.
            let is_alone = || {
                rows.iter()
                    .all(|other| other.text(1) != row.text(1) || other.text(0) == row.text(0))
            };
            let is_migrators = (row.flag(6) || (row.get(6).is_none() && is_alone()))
                && !self.scope.known.contains(&named.id());
            let key = if is_migrators { Key { detail: String::new(), ..named } } else { named };
            let class = match row.text(2) {
                "r" => Kind::Table,
                "S" => Kind::Sequence,
                "f" => Kind::Function,
                "T" => Kind::Type,
                "n" => Kind::Schema,
                _ => continue,
            };
            by_key.entry(key).or_default().entry(class).or_default().push(("", row));
        }
        for (key, classes) in by_key {
            let defaults = DefaultPrivileges(
                classes
                    .into_iter()
                    .map(|(class, rows)| (class, self.collect(class, rows)))
                    .collect(),
            );
            catalog.definitions.extend(
                script(defaults.since(&DefaultPrivileges::default(), &key))
                    .map(|sql| (key.id(), sql)),
            );
        }
    }

    /// Other roles are the environment's.
    fn roles(&self, rows: &[Record], catalog: &mut Catalog) {
        for id in self.scope.known.iter().filter(|id| id.kind == "role") {
            match rows.iter().find(|row| row.text(0) == id.name) {
                Some(row) => {
                    _ = catalog.definitions.insert(id.clone(), format!("{};", row.text(1)))
                }
                None => catalog.faults.push(Difference {
                    object: id.clone(),
                    property: None,
                    expected: Some(id.to_string()),
                    found: None,
                }),
            }
        }
    }
}

fn script(statements: Vec<String>) -> Option<String> {
    (!statements.is_empty()).then(|| statements.join(";\n") + ";")
}
