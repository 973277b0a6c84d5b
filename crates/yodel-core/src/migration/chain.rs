//! The `migrations/` folder, and the order that parent ids give it.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::Migration;
use crate::{Definitions, Error, Result, apply_delta};

/// The folder as it is, whether or not it makes one chain.
#[derive(Debug, Default)]
pub struct Folder {
    /// In name order.
    pub migrations: Vec<Migration>,
    /// Why each other entry is not a migration.
    pub unreadable: Vec<Error>,
}

/// Why a folder is not one chain.
#[derive(Debug)]
pub enum ChainFault {
    Fork(Error),
    Broken(Error),
}

/// Migrations in the order in which they run.
#[derive(Clone, Debug, Default)]
pub struct Chain(Vec<Migration>);

impl Folder {
    /// The positions of the migrations that follow each parent.
    pub fn children(&self) -> BTreeMap<Option<&str>, Vec<usize>> {
        let mut children = BTreeMap::<_, Vec<_>>::new();
        for (index, migration) in self.migrations.iter().enumerate() {
            children.entry(migration.parent()).or_default().push(index);
        }
        children
    }

    /// The positions of the migrations that a first one leads to, each after its parent.
    fn reachable(&self) -> Vec<usize> {
        let children = self.children();
        let mut order = children.get(&None).cloned().unwrap_or_default();
        let mut next = 0;
        while let Some(&index) = order.get(next) {
            order.extend(children.get(&Some(self.migrations[index].id())).into_iter().flatten());
            next += 1;
        }
        order
    }

    pub fn faults(&self) -> Vec<ChainFault> {
        let mut faults: Vec<_> = self.unreadable.iter().cloned().map(ChainFault::Broken).collect();
        let ids: HashSet<_> = self.migrations.iter().map(Migration::id).collect();
        let reachable: HashSet<_> = self.reachable().into_iter().collect();
        let mut complete = faults.is_empty();
        for (parent, children) in self.children() {
            let last = &self.migrations[children[children.len() - 1]];
            if let Some(parent) = parent.filter(|parent| !ids.contains(parent)) {
                complete = false;
                let error = Error::new(format!(
                    "{} follows {parent}, which is not in migrations/",
                    last.id()
                ))
                .hint(format!(
                    "restore {parent}, or run `yodel rebase {} --onto <parent>`",
                    last.id()
                ));
                faults.push(ChainFault::Broken(error.at(last.sql.place(0))));
            } else if children.len() > 1 && parent.is_none_or(|_| reachable.contains(&children[0]))
            {
                let names: Vec<_> =
                    children.iter().map(|index| self.migrations[*index].id()).collect();
                let relation =
                    parent.map_or("come first".to_owned(), |parent| format!("follow {parent}"));
                let each = if names.len() == 2 { "both" } else { "all" };
                let error = Error::new(format!(
                    "the chain forks: {} {each} {relation}",
                    names.join(" and ")
                ))
                .hint("run `yodel rebase` to move the newer one after the other");
                faults.push(ChainFault::Fork(error.at(last.sql.place(0))));
            }
        }
        let cut_off =
            self.migrations.iter().enumerate().find(|(index, _)| !reachable.contains(index));
        if let Some((_, migration)) = cut_off.filter(|_| complete) {
            let error = Error::new(format!("the parents of {} form a cycle", migration.id()))
                .hint("restore the `parent` fields in migration.json from git");
            faults.push(ChainFault::Broken(error.at(migration.sql.place(0))));
        }
        faults
    }

    /// The chain that ends at `id`, whatever forks lie beside it.
    pub fn ancestry(&self, id: &str) -> Result<Chain> {
        let by_id: HashMap<_, _> = self.migrations.iter().map(|m| (m.id(), m)).collect();
        if !by_id.contains_key(id) {
            let unreadable = self.unreadable.iter().find(|error| error.to_string().contains(id));
            return Err(unreadable.cloned().unwrap_or_else(|| unknown(id, &self.migrations)));
        }
        let line = std::iter::successors(by_id.get(id), |migration| by_id.get(migration.parent()?));
        let ids: HashSet<_> = line.take(by_id.len()).map(|migration| migration.id()).collect();
        let migrations = self.migrations.iter().filter(|m| ids.contains(m.id())).cloned().collect();
        Self { migrations, unreadable: Vec::new() }.into_chain()
    }

    /// The error for an id that no migration has.
    pub fn unknown(&self, id: &str) -> Error {
        unknown(id, &self.migrations)
    }

    pub fn into_chain(self) -> Result<Chain> {
        if let Some(ChainFault::Fork(error) | ChainFault::Broken(error)) =
            self.faults().into_iter().next()
        {
            return Err(error);
        }
        let order = self.reachable();
        let mut slots: Vec<_> = self.migrations.into_iter().map(Some).collect();
        Ok(Chain(order.into_iter().filter_map(|index| slots[index].take()).collect()))
    }
}

fn unknown(id: &str, migrations: &[Migration]) -> Error {
    let error = Error::new(format!("there is no migration {id} in migrations/"));
    match migrations.iter().find(|migration| migration.id().ends_with(id)) {
        Some(migration) => error.hint(format!("did you mean {}?", migration.id())),
        None => error,
    }
}

impl Chain {
    pub fn position(&self, id: &str) -> Result<usize> {
        self.iter().position(|migration| migration.id() == id).ok_or_else(|| unknown(id, self))
    }

    /// The recorded schema after the first `count` migrations.
    pub fn recorded(&self, count: usize) -> Definitions {
        let mut definitions = Definitions::new();
        for migration in &self[..count] {
            apply_delta(&mut definitions, &migration.manifest.schema);
        }
        definitions
    }

    /// A copy in which `edit` has changed each migration, but not its id or its parent.
    pub fn with_each(&self, edit: impl FnMut(&mut Migration) -> Result<()>) -> Result<Self> {
        let mut copy = self.clone();
        copy.0.iter_mut().try_for_each(edit).map(|()| copy)
    }

    pub fn pop(&mut self) -> Option<Migration> {
        self.0.pop()
    }
}

impl std::ops::Deref for Chain {
    type Target = [Migration];

    fn deref(&self) -> &[Migration] {
        &self.0
    }
}
