//! The scratch engines that these tests, and replays, run on.

use std::path::Path;

use yodel_core::local::port_is_taken;
use yodel_testkit::clickhouse::Server;

use crate::YODEL;

#[test]
fn a_scratch_engine_ends_with_its_owner_and_leaves_no_files() {
    let server = Server::start(YODEL, "", None);
    let (database, port) = (server.database(), server.port());
    database.execute("CREATE TABLE events (id UInt64) ENGINE = MergeTree ORDER BY id");
    assert!(database.dump().starts_with("CREATE TABLE DATABASE.events\n"), "{}", database.dump());
    let data = database.value("SELECT path FROM system.disks");
    assert!(Path::new(&data).exists() && port_is_taken(port));

    drop(server);
    assert!(!Path::new(&data).exists() && !port_is_taken(port));
}
