//! The tree of privileges: a group stands for those under it.

use std::collections::BTreeSet;
use std::sync::LazyLock;

struct Privilege {
    name: &'static str,
    group: &'static str,
    level: &'static str,
    aliases: Vec<&'static str>,
}

static ALL: LazyLock<Vec<Privilege>> = LazyLock::new(|| {
    let read = |line: &'static str| {
        let mut cells = line.split('|');
        let [name, group, level] = [(); 3].map(|()| cells.next().unwrap_or_default());
        Privilege { name, group, level, aliases: cells.collect() }
    };
    include_str!("privileges.txt").lines().filter(|line| !line.starts_with('#')).map(read).collect()
});

fn members(group: &str) -> impl Iterator<Item = &'static Privilege> {
    ALL.iter().filter(move |privilege| privilege.group == group)
}

impl Privilege {
    /// Those without members under it, that can be granted on something `depth` names deep.
    fn leaves(&'static self, depth: usize) -> Vec<&'static str> {
        let deepest = match self.level {
            "COLUMN" => 3,
            "TABLE" | "VIEW" | "DICTIONARY" => 2,
            "DATABASE" => 1,
            _ => 0,
        };
        match members(self.name).next() {
            Some(_) => members(self.name).flat_map(|member| member.leaves(depth)).collect(),
            None => (depth <= deepest).then_some(self.name).into_iter().collect(),
        }
    }
}

/// What a privilege as it was written stands for. One that the tree cannot place, as one on a
/// named collection or a source, stands for itself.
pub fn expand(written: &str, depth: usize) -> Vec<String> {
    let is_it = |name: &&str| name.eq_ignore_ascii_case(written);
    match ALL.iter().find(|known| is_it(&known.name) || known.aliases.iter().any(is_it)) {
        Some(known) if known.name == "NONE" => Vec::new(),
        Some(known) => match known.leaves(depth) {
            leaves if leaves.is_empty() => vec![known.name.to_owned()],
            leaves => leaves.into_iter().map(str::to_owned).collect(),
        },
        None => vec![written.to_uppercase()],
    }
}

/// Whether [`expand`] can give it for something that deep.
pub fn reaches(leaf: &str, depth: usize) -> bool {
    ALL.iter().find(|known| known.name == leaf).is_none_or(|known| !known.leaves(depth).is_empty())
}

/// The fewest names for `leaves`.
pub fn compress(mut leaves: BTreeSet<&str>, depth: usize) -> Vec<String> {
    fn take(
        privilege: &'static Privilege,
        leaves: &mut BTreeSet<&str>,
        depth: usize,
        names: &mut Vec<String>,
    ) {
        let own = privilege.leaves(depth);
        // A group that adds nothing to one of its members is not named in its place.
        let branches =
            members(privilege.name).filter(|member| !member.leaves(depth).is_empty()).count();
        if branches != 1 && !own.is_empty() && own.iter().all(|leaf| leaves.contains(leaf)) {
            leaves.retain(|leaf| !own.contains(leaf));
            names.push(privilege.name.to_owned());
        } else if own.iter().any(|leaf| leaves.contains(leaf)) {
            members(privilege.name).for_each(|member| take(member, leaves, depth, names));
        }
    }
    let mut names = Vec::new();
    members("").for_each(|root| take(root, &mut leaves, depth, &mut names));
    names.extend(leaves.into_iter().map(str::to_owned));
    names
}
