//! Holds a column step against the live database before it runs.

use yodel_core::data::{DataJob, Receipts, Survey};
use yodel_core::{Error, Result};

use super::super::{Live, Session};
use super::live_model;
use crate::model::name::join;
use crate::model::online::{Spec, Work};
use crate::sql::quote_literal;

pub(super) fn may_silence_triggers(session: &mut Session) -> Result<bool> {
    let query = match session.version() >= 150_000 {
        true => "SELECT pg_catalog.has_parameter_privilege('session_replication_role', 'SET')",
        false => "SELECT pg_catalog.current_setting('is_superuser')::bool",
    };
    Ok(session.query_one(query)?.flag(0))
}

pub fn survey(live: &mut Live, job: &DataJob, receipts: &Receipts) -> Result<Survey> {
    let mut survey = Survey::default();
    if receipts.has_ended("switch") {
        return Ok(survey);
    }
    let model = live_model(live)?;
    let work = match Work::derive(&model, &Spec::of(job.step)?, &job.tag()) {
        Ok(work) => work,
        // An earlier pending step has yet to make it.
        Err(error)
            if ["does not exist", "has no "].iter().any(|words| error.message.contains(words)) =>
        {
            return Ok(survey);
        }
        Err(error) => {
            let refusal = Error::refused(error.message).hint("declare what stands in the way in schema/ and write the migration again, or drop it");
            return Ok(Survey { obstacles: vec![refusal], ..survey });
        }
    };
    survey.notes.clone_from(&work.notes);
    let tables = work.tables().into_iter().flat_map(|table| model.catalog().family(table));
    let tables =
        join(tables.map(|table| format!("{}::regclass", quote_literal(&table.to_string()))), ", ");
    // A reader cannot tell what the writer may do.
    let states = if !live.is_writer || may_silence_triggers(&mut live.session)? {
        "'A', 'R'"
    } else {
        "'A', 'O'"
    };
    let query = format!(
        "SELECT 'trigger ' || quote_ident(tgname) || ' on ' || tgrelid::regclass FROM pg_trigger \
         WHERE tgrelid IN ({tables}) AND NOT tgisinternal AND tgtype & 16 <> 0 AND tgattr = '' AND tgenabled IN ({states}) AND strpos(tgname, {}) = 0 \
         UNION SELECT 'rule ' || quote_ident(rulename) || ' on ' || ev_class::regclass FROM pg_rewrite \
         WHERE ev_class IN ({tables}) AND ev_type = '2' AND ev_enabled IN ({states}) ORDER BY 1",
        quote_literal(yodel_core::data::WORKING_MARK)
    );
    let fired: Vec<_> = live
        .session
        .read(&query)?
        .into_iter()
        .flatten()
        .map(|row| row.text(0).to_owned())
        .collect();
    if !fired.is_empty() && !receipts.has_ended("backfill") {
        survey.obstacles.push(
            Error::refused(format!("filling the new column would fire {} for every row", fired.join(" and ")))
                .hint("let the writer hold triggers back: GRANT SET ON PARAMETER session_replication_role TO <writer>")
                .hint("or limit the trigger with UPDATE OF, or write the change with `yodel new <name> --replace --in-place`"),
        );
    }
    let query = format!(
        "SELECT oid::regclass FROM pg_class WHERE oid IN ({tables}) AND row_security_active(oid)"
    );
    let hidden = live.session.read(&query)?.into_iter().flatten().next();
    if let Some(row) = hidden.filter(|_| live.is_writer) {
        survey.obstacles.push(
            Error::refused(format!(
                "row security would hide rows of {} from the step",
                row.text(0)
            ))
            .hint("let the writer see them all: ALTER ROLE <writer> BYPASSRLS")
            .hint("or write the change with `yodel new <name> --replace --in-place`"),
        );
    }
    Ok(survey)
}
