//! The order in which objects are made and changed.

use std::collections::{BTreeMap, BTreeSet};

use yodel_core::{Error, Result};

use crate::model::{Key, Model};
use crate::sql::{Kind, Name};

/// `keys`, each after those of them that it needs, at any remove. A table comes before those
/// that feed it, so that it is ready for what they send.
pub fn needed_first(model: &Model, keys: &BTreeSet<Key>) -> Result<Vec<Key>> {
    let mut fed: BTreeMap<Name, Vec<Name>> = BTreeMap::new();
    for (feeder, target) in
        model.objects().filter_map(|view| view.target().and_then(|to| Some((view.feeder()?, to))))
    {
        fed.entry(feeder).or_default().push(target);
    }
    let mut depths = BTreeMap::new();
    let mut roots: Vec<_> =
        keys.iter().filter_map(|key| Some((key, model.get(key)?.kind))).collect();
    roots.sort_by_cached_key(|(key, kind)| (*kind, depth(&key.name, &fed, &mut depths)));
    let mut walk = Walk { model, path: Vec::new(), seen: BTreeSet::new(), order: Vec::new() };
    roots.into_iter().try_for_each(|(key, _)| walk.visit(key))?;
    walk.order.retain(|key| keys.contains(key));
    Ok(walk.order)
}

/// The length of the longest chain of views that an insert into the table sets off.
fn depth(
    table: &Name,
    fed: &BTreeMap<Name, Vec<Name>>,
    known: &mut BTreeMap<Name, usize>,
) -> usize {
    let Some(targets) = fed.get(table) else { return 0 };
    if let Some(depth) = known.get(table) {
        return *depth;
    }
    known.insert(table.clone(), 0);
    let found = 1 + targets.iter().map(|target| depth(target, fed, known)).max().unwrap_or(0);
    known.insert(table.clone(), found);
    found
}

struct Walk<'a> {
    model: &'a Model,
    path: Vec<Key>,
    seen: BTreeSet<Key>,
    order: Vec<Key>,
}

impl Walk<'_> {
    fn visit(&mut self, key: &Key) -> Result<()> {
        let Some(object) = self.model.get(key) else { return Ok(()) };
        if !self.seen.insert(key.clone()) {
            return self.refuse_cycle(key);
        }
        self.path.push(key.clone());
        self.model.needs(object).iter().try_for_each(|need| self.visit(need))?;
        self.order.extend(self.path.pop());
        Ok(())
    }

    /// A table may name one that is not there yet, and so breaks a cycle. A view cannot.
    fn refuse_cycle(&self, key: &Key) -> Result<()> {
        let cycle =
            self.path.iter().skip_while(|open| *open != key).filter_map(|key| self.model.get(key));
        let cycle: Vec<_> = cycle.collect();
        if cycle.is_empty() || cycle.iter().any(|object| object.kind == Kind::Table) {
            return Ok(());
        }
        let names: Vec<_> = cycle.iter().map(|object| object.id().to_string()).collect();
        Err(Error::new(format!(
            "these need each other, so none can be made first: {}",
            names.join(", ")
        )))
    }
}
