//! The servers that the other tests stand on.

use yodel_testkit::postgres::{self, Server};

#[test]
fn databases_are_apart_and_dump_alike() {
    let (first, second) = (postgres::database(), postgres::database());
    first.psql("CREATE TABLE t (a int);").exits(0);
    assert_ne!(first.dump(), second.dump());
    second.execute("CREATE TABLE t (a integer)");
    assert_eq!(first.dump(), second.dump());
}

#[test]
fn a_throwaway_server_leaves_nothing_behind() {
    let server = Server::stopped(postgres::installation());
    server.start("");
    let (folder, mut session) = (server.cluster().folder.clone(), server.session());
    drop(server);
    assert!(!folder.exists());
    assert!(session.execute("SELECT").is_err());
}
