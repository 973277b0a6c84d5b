//! Statements that cannot commit with their history rows: what each leaves behind when it is
//! stopped, and how to tell whether it ran.

use pg_query::NodeEnum;
use pg_query::protobuf::{AlterTableStmt, DropStmt, RangeVar};
use yodel_core::{Fate, Job};

use super::index::{self, Build};
use super::{Failure, Session};
use crate::sql::{self, qualified, quote_ident, quote_literal};

pub enum Statement {
    Build(Box<Build>),
    /// `REINDEX CONCURRENTLY`, of one table or index or of many.
    Rebuild(Option<String>),
    DropIndex(String),
    Detach {
        parent: String,
        partition: String,
    },
    /// Such as `VACUUM`: a second run does no harm.
    Maintenance,
    Other,
}

impl Statement {
    pub fn of(job: &Job) -> Self {
        let [statement] = job.statements else { return Self::Other };
        let known = match sql::parse(statement) {
            Ok(NodeEnum::IndexStmt(index)) => {
                Build::of(*index, job.effect).map(|build| Self::Build(Box::new(build)))
            }
            Ok(NodeEnum::ReindexStmt(reindex))
                if sql::Lexer::new(statement).any(|token| token.is("concurrently")) =>
            {
                Some(Self::Rebuild(reindex.relation.as_ref().map(written)))
            }
            Ok(NodeEnum::DropStmt(drop)) if drop.concurrent => Self::drop_index(&drop),
            Ok(NodeEnum::AlterTableStmt(alter)) => Self::detach(&alter),
            Ok(
                NodeEnum::ReindexStmt(_)
                | NodeEnum::VacuumStmt(_)
                | NodeEnum::ClusterStmt(_)
                | NodeEnum::DiscardStmt(_)
                | NodeEnum::AlterSystemStmt(_),
            ) => Some(Self::Maintenance),
            _ => None,
        };
        known.unwrap_or(Self::Other)
    }

    fn drop_index(drop: &DropStmt) -> Option<Self> {
        let NodeEnum::List(name) = drop.objects.first()?.node.as_ref()? else { return None };
        let parts = name.items.iter().map(|part| match part.node.as_ref()? {
            NodeEnum::String(part) => Some(quote_ident(&part.sval)),
            _ => None,
        });
        Some(Self::DropIndex(parts.collect::<Option<Vec<_>>>()?.join(".")))
    }

    fn detach(alter: &AlterTableStmt) -> Option<Self> {
        let NodeEnum::AlterTableCmd(command) = alter.cmds.first()?.node.as_ref()? else {
            return None;
        };
        match command.def.as_ref()?.node.as_ref()? {
            NodeEnum::PartitionCmd(detach) if detach.concurrent => Some(Self::Detach {
                parent: written(alter.relation.as_ref()?),
                partition: written(detach.name.as_ref()?),
            }),
            _ => None,
        }
    }

    /// Whether it can be sent again after it failed.
    pub fn is_repeatable(&self) -> bool {
        !matches!(self, Self::Other)
    }

    /// Whether readers and writers go on while it waits.
    pub fn blocks_nobody(&self) -> bool {
        matches!(self, Self::Build(_) | Self::Rebuild(_) | Self::DropIndex(_))
    }

    /// The INVALID indexes that an earlier attempt left.
    pub fn leftovers(&self, session: &mut Session) -> Result<Vec<String>, Failure> {
        match self {
            Self::Build(build) => build.leftovers(session),
            Self::Rebuild(relation) => index::rebuild_leftovers(session, relation.as_deref()),
            _ => Ok(Vec::new()),
        }
    }

    /// What to send in its place, where an earlier attempt came half way.
    pub fn remainder(&self, session: &mut Session) -> Result<Option<String>, Failure> {
        let Self::Detach { parent, partition } = self else { return Ok(None) };
        let is_pending = detach_is_pending(session, parent, partition)? == Some(true);
        Ok(is_pending
            .then(|| format!("ALTER TABLE {parent} DETACH PARTITION {partition} FINALIZE")))
    }

    pub fn fate(&self, session: &mut Session) -> Result<Fate, Failure> {
        let has_run = match self {
            Self::Build(build) => return build.fate(session),
            Self::Rebuild(_) | Self::Maintenance => false,
            Self::DropIndex(index) => relation_id(session, index)? == 0,
            Self::Detach { parent, partition } => {
                detach_is_pending(session, parent, partition)?.is_none()
            }
            Self::Other => {
                let reason = "it runs outside a transaction, and may have done part of its work";
                return Ok(Fate::Unknown(reason.to_owned()));
            }
        };
        Ok(if has_run { Fate::Ran } else { Fate::NotRan })
    }
}

/// `None` if it is no partition of that table.
fn detach_is_pending(
    session: &mut Session,
    parent: &str,
    partition: &str,
) -> Result<Option<bool>, Failure> {
    let (parent, partition) = (relation_id(session, parent)?, relation_id(session, partition)?);
    let results = session.read(&format!(
        "SELECT inhdetachpending FROM pg_catalog.pg_inherits \
         WHERE inhparent = {parent} AND inhrelid = {partition}"
    ))?;
    Ok(results.iter().flatten().next().map(|row| row.flag(0)))
}

/// A relation's name, with a schema only if the statement gives one.
pub fn written(relation: &RangeVar) -> String {
    match relation.schemaname.as_str() {
        "" => quote_ident(&relation.relname).into_owned(),
        schema => qualified(schema, &relation.relname),
    }
}

/// The oid of what a name means under the migration's search path, or 0.
pub fn relation_id(session: &mut Session, name: &str) -> Result<u32, Failure> {
    let query = format!("SELECT pg_catalog.to_regclass({})::pg_catalog.oid", quote_literal(name));
    Ok(session.query_one(&query)?.number(0).unwrap_or(0))
}
