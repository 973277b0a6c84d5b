//! A wave applies only what the one before it has.

use crate::shop::*;

const NEVER: &str = "gate = \"never\"";

#[test]
fn prod_is_refused_and_cannot_be_approved_until_staging_has_applied() {
    let shop = Shop::new(WAVES, "");
    let id = shop.release("orders", ORDERS);
    shop.work.run(&["plan", "prod"]).exits(0).says(&format!("{id} has not run there"));
    shop.work.at_terminal("yodel approve prod", "prod").exits(4);
    shop.work.approve("prod");
    let refused = shop.held(4).says(&id);

    shop.job().follow(&refused, "apply staging").exits(0);
    shop.held(3).says("a required environment has applied other migrations");
    shop.work.approve("prod");
    shop.deploy().exits(0);
}

#[test]
fn a_migration_that_was_edited_or_reverted_since_staging_ran_it_is_refused() {
    let shop = Shop::running(WAVES, NEVER);
    let id = shop.release("total", WITH_TOTAL);
    shop.work.run(&["apply", "staging"]).exits(0);
    let (path, sql) = (format!("migrations/{id}/migration.sql"), shop.work.sql_of(&id));
    shop.work.write(&path, format!("{sql}DELETE FROM orders;\n"));
    shop.push();
    shop.held(4).says("with the same checksum");

    shop.work.write(&path, sql);
    shop.push();
    shop.work.at_terminal(&format!("yodel revert staging {id}"), "staging").exits(0);
    shop.held(4).says(&id);
}

#[test]
fn a_required_history_that_cannot_be_read_refuses() {
    let shop = Shop::new(WAVES, NEVER);
    let url = format!("url = \"{}\"", shop.staging.url());
    shop.work.edit("yodel.toml", &url, "url_env = \"UNSET_STAGING_URL\"");
    shop.release("orders", ORDERS);
    shop.held(4).says("its history cannot be read").says("UNSET_STAGING_URL");
}

#[test]
fn requires_false_lets_a_wave_go_first() {
    let shop = Shop::new(WAVES, "gate = \"never\"\nrequires = false");
    shop.release("orders", ORDERS);
    shop.deploy().exits(0);
}

#[test]
fn a_checkpoint_and_the_migrations_that_it_covers_stand_for_each_other() {
    for ahead in ["staging", "prod"] {
        let shop = Shop::new(WAVES, NEVER);
        shop.release("orders", ORDERS);
        shop.work.run(&["apply", "staging"]).exits(0);
        if ahead == "prod" {
            shop.deploy().exits(0);
            shop.staging.execute("DROP TABLE orders; DROP SCHEMA yodeler CASCADE");
        }
        shop.work.migrate_to("total", WITH_TOTAL);
        shop.work.run(&["checkpoint", "so-far"]).exits(0);
        shop.push();
        shop.held(4);
        shop.work.run(&["apply", "staging"]).exits(0);
        shop.deploy().exits(0);
        assert_eq!(columns(&shop.prod), "id,note,total");
    }
}
