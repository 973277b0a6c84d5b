//! A run leaves its work to the run of a newer commit.

use yodel_testkit::Project;

use crate::approvals::take_the_lock;
use crate::shop::*;

const APPLY: [&str; 5] = ["apply", "prod", "--stand-down", "--lock-wait", "1m"];

fn released() -> (Shop, Project) {
    let shop = Shop::new("", "gate = \"never\"");
    shop.release("orders", ORDERS);
    let clone = shop.clone_with(&[]);
    (shop, clone)
}

#[test]
fn before_it_plans() {
    let (shop, mut old) = released();
    shop.push();
    old.set_variable("YODEL_STAND_DOWN", "1");
    let run = shop.unchanged(|| old.run(&["apply", "prod", "--json"]).exits(0));
    assert_eq!(run.json()["status"], "stood-down");
    shop.work.run(&APPLY).exits(0).says("Applied 1 migration");
}

#[test]
fn while_it_waits_for_the_lock() {
    let (shop, old) = released();
    let _holder = shop.prod.hold(&take_the_lock());
    let mut apply = old.start(&APPLY);
    apply.wait_until_it_says("Waiting for the lock");
    shop.push();
    apply.finish().exits(0).says("standing down: main is at");
}

#[test]
fn not_for_a_branch_that_was_rewritten() {
    let (shop, old) = released();
    shop.work.git(&["commit", "-q", "--amend", "-m", "Reworded"]);
    shop.work.git(&["push", "-q", "--force", "origin", "main"]);
    old.run(&APPLY).exits(0).says("Applied 1 migration");
}
