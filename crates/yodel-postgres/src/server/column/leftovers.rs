//! What column steps work with or keep. A comment on each says whose it is.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use yodel_core::Result;
use yodel_core::data::{DataJob, Leftover, WORKING_MARK};

use super::super::Session;
use crate::sql::quote_literal;

#[derive(Serialize, Deserialize)]
pub(super) struct Marker {
    migration: String,
    step: usize,
    tag: String,
    until: Option<String>,
}

impl Marker {
    pub fn of(job: &DataJob, until: Option<&str>) -> Self {
        Self {
            migration: job.migration.to_owned(),
            step: job.index,
            tag: job.tag(),
            until: until.map(str::to_owned),
        }
    }

    pub fn text(&self) -> String {
        format!("{WORKING_MARK} {}", serde_json::to_string(self).expect("a marker is JSON"))
    }
}

/// One for each step. The statements that remove it come from the catalog, never from a comment.
pub fn leftovers(session: &mut Session) -> Result<Vec<Leftover>> {
    let query = include_str!("leftovers.sql").replace("{mark}", &quote_literal(WORKING_MARK));
    let mut by_tag = BTreeMap::<String, Leftover>::new();
    for row in session.read(&query)?.into_iter().flatten() {
        let Ok(marker) = serde_json::from_str::<Marker>(&row.text(0)[WORKING_MARK.len()..]) else {
            continue;
        };
        let leftover = by_tag.entry(marker.tag.clone()).or_insert_with(|| Leftover {
            name: String::new(),
            what: String::new(),
            migration: marker.migration,
            step: marker.step,
            tag: marker.tag,
            identity: String::new(),
            due: marker.until.as_deref().is_some_and(|until| until <= row.text(5)),
            until: marker.until,
            holds: None,
            removal: vec![Vec::new()],
        });
        // Columns come last, and give it its name.
        let state = if leftover.until.is_some() { "kept" } else { "working" };
        (leftover.name, leftover.what) =
            (row.text(1).to_owned(), format!("the {state} {} of a column step", row.text(2)));
        leftover.identity += row.text(3);
        leftover.removal[0].push(row.text(4).to_owned());
    }
    Ok(by_tag.into_values().collect())
}
