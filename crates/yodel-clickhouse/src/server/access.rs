//! Users, roles, row policies, quotas, settings profiles and grants, as the server has them.

use std::collections::{BTreeMap, BTreeSet};

use yodel_core::{Definitions, Error, ObjectId, Result, Scope};

use super::link::Link;
use crate::http::code;
use crate::model::{Clause, Grants, Object, without_database};
use crate::sql::{Kind, Name, quote_ident, tokenize};

/// Those that the project names. Adoption takes the row policies of `databases`, and the roles
/// that those name or that have a grant there. `is_bare` says whether the project leaves the URL's
/// database unnamed.
pub fn read(
    link: &Link,
    scope: &Scope,
    databases: &BTreeSet<String>,
    [adopts, is_bare]: [bool; 2],
) -> Result<Definitions> {
    let rows =
        link.read("SHOW ACCESS").map_err(|failure| match failure.is(&[code::ACCESS_DENIED]) {
            true => {
                let user = quote_ident(&link.client.endpoint().user);
                Error::refused(format!("the user {user} cannot see users, roles and grants"))
                    .hint(format!("run: GRANT SHOW ACCESS ON *.* TO {user}"))
            }
            false => failure.into(),
        })?;
    let is_here =
        |sql: &str| databases.iter().any(|database| without_database(sql, database) != sql);
    let (mut entities, mut granted, mut wanted) =
        (Vec::new(), BTreeMap::<String, String>::new(), BTreeSet::new());
    for printed in rows.iter().map(|row| row.text(0)) {
        let sql =
            if is_bare { without_database(printed, link.database()) } else { printed.to_owned() };
        let tokens = tokenize(&sql);
        if let Some(word) = tokens
            .iter()
            .rposition(|token| token.is_any(&["TO", "FROM"]))
            .filter(|_| !tokens[0].is("CREATE"))
        {
            let grantee = tokens.get(word + 1).map(|name| name.value()).unwrap_or_default();
            wanted.extend(is_here(printed).then(|| grantee.clone()));
            granted.entry(grantee).or_default().extend([&sql, ";\n"]);
            continue;
        }
        match Object::parse(&sql) {
            Ok(entity) => entities.push((is_here(printed), entity)),
            // It is someone else's, or is reported as missing.
            Err(_) if !is_here(printed) => {}
            Err(cause) => return Err(Error::from(cause).context("cannot read a row policy")),
        }
    }
    let policies = entities
        .iter()
        .filter(|(is_here, _)| *is_here)
        .filter_map(|(_, policy)| policy.get(Clause::AppliesTo));
    wanted.extend(policies.flat_map(tokenize).map(|token| token.value()));

    let mut definitions = Definitions::new();
    for (is_here, entity) in &entities {
        let name = &entity.name.name;
        let is_adopted = adopts && (*is_here || entity.kind == Kind::Role && wanted.contains(name));
        if is_adopted || scope.known.contains(&entity.id()) {
            definitions.insert(entity.id(), entity.definition());
        }
        let id = ObjectId::new(Kind::Grants.word(), Name::bare(name).to_string());
        if matches!(entity.kind, Kind::User | Kind::Role)
            && (is_adopted || scope.known.contains(&id))
        {
            let parsed = Grants::parse(granted.get(name).map_or("", String::as_str));
            let (grants, _) = parsed
                .map_err(|cause| Error::from(cause).context(format!("cannot read the {id}")))?;
            definitions.insert(id, grants.into_object(name).definition());
        }
    }
    Ok(definitions)
}
