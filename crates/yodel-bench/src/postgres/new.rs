//! Writing the migration for one added column.

use std::fs;

use super::{ADD_COLUMN, MOST_TABLES_FOR_SLOW_PEERS, TABLE_COUNTS, database, project, tables, url};
use crate::race::{Contender, Goal, Standing, timed};
use crate::{Bench, Comparison, migrations, peers};

pub const NEW: Comparison =
    Comparison { name: "postgres/new", unit: "tables", sizes: TABLE_COUNTS, run };

fn run(bench: &Bench, count: usize) -> Vec<Standing> {
    let (project, schema) = (project(bench), tables(count));
    let first = project.migrate_to("first", &schema);
    project.write("atlas/1_first.sql", &schema);
    project.write("schema/schema.sql", schema + ADD_COLUMN);

    let mut contenders = vec![Contender::new("yodel", || {
        let sample = timed(&project.command(&["new", "second"]), |run| run.exits(0));
        let id = project.migrations().into_iter().find(|id| *id != first).unwrap();
        assert!(project.sql_of(&id).contains("ADD COLUMN added"));
        fs::remove_dir_all(project.path().join("migrations").join(id)).unwrap();
        sample
    })];
    let atlas = Contender::new("Atlas", || {
        migrations::seal_for_atlas(&project);
        let scratch = database();
        let scratch = url(&scratch) + "&search_path=public";
        let arguments = [
            "migrate",
            "diff",
            "second",
            "--to",
            "file://schema/schema.sql",
            "--dev-url",
            &scratch,
        ];
        let sample = timed(&peers::atlas(&project, &arguments), |run| run.exits(0));
        let files = fs::read_dir(project.path().join("atlas")).unwrap().flatten();
        let mut paths = files.map(|file| file.path());
        let written = paths.find(|path| path.to_string_lossy().ends_with("_second.sql")).unwrap();
        assert!(fs::read_to_string(&written).unwrap().contains("ADD COLUMN \"added\""));
        fs::remove_file(written).unwrap();
        sample
    });
    if count <= MOST_TABLES_FOR_SLOW_PEERS {
        contenders.push(atlas.goal(Goal::TimesFaster(if count < 3000 { 2.0 } else { 100.0 })));
    }
    bench.race(contenders)
}
