#[path = "../shared/team.rs"]
mod model;

use yodel_testkit::clickhouse::database;

use crate::YODEL;

#[test]
fn any_sequence_of_work_ends_at_the_declared_schema() {
    let databases = [database(YODEL), database(YODEL)];
    let setting = model::Setting {
        dialect: "clickhouse",
        engine: " ENGINE = MergeTree ORDER BY tuple()",
        environments: databases.each_ref().map(|database| {
            format!("url = {:?}\nhistory.database = {:?}", database.url(), database.history())
        }),
        rows: &|environment, sql| databases[environment].rows(sql),
        columns: "SELECT table || '.' || name FROM system.columns WHERE database = currentDatabase()",
    };
    model::work(YODEL, &setting, 2, 20);
}
