//! Whether a difference is only the server's rewriting of what it was given.
//!
//! The server plans both texts, which needs no write and no privilege on a table. They are the
//! same if the plans are, and if their syntax trees agree on what a plan does not show.

mod facts;
mod plans;
mod questions;
mod statements;
mod unshown;

use rayon::prelude::*;
use yodel_core::{Difference, Result, Schema, Verdict};

use self::questions::{Keys, Question};
use crate::model::Model;
use crate::server::Session;

pub fn settle(
    session: &mut Session,
    expected: &dyn Schema,
    live: &dyn Schema,
    differences: &[Difference],
) -> Result<Vec<Verdict>> {
    let [expected, live] =
        [expected, live].map(|side| side.concrete::<Model>().sql_behind(differences));
    let sides: Vec<_> =
        expected.into_iter().zip(live).map(|(ours, theirs)| ours.zip(theirs)).collect();
    let keys = Keys::read(session, sides.iter().flatten().map(|(_, live)| live))?;
    let version = session.version();
    let questions: Vec<Vec<Question>> = (sides.par_iter().zip(differences))
        .map(|(sides, difference)| match sides {
            Some(sides) => questions::about(&difference.object, sides, &keys, version),
            None => vec![Question::Answered(Verdict::Different)],
        })
        .collect();

    let open: Vec<_> = questions.iter().flatten().filter_map(Question::queries).collect();
    let mut answers = plans::compare(session, &open)?.into_iter();
    let mut answer = |question: Question| match question {
        Question::Answered(verdict) => verdict,
        Question::Open { if_alike, .. } => match answers.next() {
            Some(Verdict::Same) => if_alike,
            other => other.unwrap_or(Verdict::Different),
        },
    };
    let verdict =
        |parts: Vec<Question>| parts.into_iter().map(&mut answer).fold(Verdict::Same, worse);
    let planned: Vec<_> = questions.into_iter().map(verdict).collect();
    planned
        .into_iter()
        .zip(differences)
        .map(|(planned, difference)| {
            Ok(facts::verdict(session, difference, differences)?.unwrap_or(planned))
        })
        .collect()
}

fn worse(a: Verdict, b: Verdict) -> Verdict {
    match (a, b) {
        (Verdict::Different, _) | (_, Verdict::Different) => Verdict::Different,
        (Verdict::Same, other) | (other, _) => other,
    }
}
