//! What the server stored from an immutable function is wrong once the function's body changes.

use yodel_core::{Action, Diff};

use crate::model::kinds::index::Index;
use crate::model::kinds::routine::Routine;
use crate::model::kinds::table::Table;
use crate::model::{Catalog, Part};

pub fn refresh(from: &Catalog, to: &Catalog, diff: &mut Diff) {
    let mut offers = Vec::new();
    for new in to.objects() {
        let old = || from.get(&new.key)?.body.get::<Routine>();
        if new.body.get::<Routine>().is_some_and(|new| old().is_some_and(|old| new.outdates(old))) {
            offers.extend(new.offers());
        }
    }
    if offers.is_empty() {
        return;
    }
    let mut users = to.dependents(&offers);
    users.dedup_by(|a, b| (&a.0, &a.1) == (&b.0, &b.1));
    for (key, part, need) in users {
        let Some((old, new)) = from.get(&key).zip(to.get(&key)) else { continue };
        let has_own_rows = |index: &Index| !to.is_partitioned(&index.table);
        if new.body.get::<Index>().is_some_and(has_own_rows) && old.is_same(new) {
            diff.actions
                .push(Action::Sql(vec![format!("REINDEX INDEX CONCURRENTLY {}", key.name)]));
        }
        let is_generated = |table: &Table| {
            let mut stored = table.columns.values().filter_map(|column| column.generated.as_ref());
            stored.any(|generated| generated.is_stored)
        };
        if part != Part::Whole && new.body.get::<Table>().is_some_and(is_generated) {
            diff.hints.push(format!(
                "a stored column of {key} that calls {} keeps its old values until its row is updated; if the results change, add a backfill",
                need.name()
            ));
        }
    }
}
