//! The steps before and after an apply, and the commands of backfills.

use crate::shop::*;

fn ungated(steps: &str) -> Shop {
    let shop = Shop::new("", &format!("gate = \"never\"\n{steps}"));
    shop.prod.execute("CREATE SCHEMA ops; CREATE TABLE ops.alarms (name text)");
    shop.release("orders", ORDERS);
    shop
}

#[test]
fn a_failing_query_refuses_until_it_passes() {
    let shop = ungated("steps.before = [{ name = 'calm', sql = 'TABLE ops.alarms' }]");
    shop.prod.execute("INSERT INTO ops.alarms VALUES ('lag')");
    shop.held(4).says("the step calm");
    shop.prod.execute("DELETE FROM ops.alarms");
    shop.deploy().exits(0).says("Step calm (before): passed");
}

#[test]
fn a_query_cannot_write() {
    let write = "WITH w AS (INSERT INTO ops.alarms VALUES (NULL) RETURNING 1) SELECT WHERE false";
    let shop = ungated(&format!("steps.before = [{{ name = 'w', sql = '{write}' }}]"));
    shop.held(4).says("could not run");
    assert_eq!(shop.prod.value("SELECT count(*) FROM ops.alarms"), "0");
}

#[test]
fn a_failing_query_can_hold_the_plan_for_a_person() {
    let step = "{ name = 'calm', sql = 'SELECT 5', expect = { max = 1 }, on_failure = 'approve' }";
    let shop = ungated(&format!("steps.before = [{step}]"));
    let waiting = shop.held(3).says("the step calm failed");
    shop.work.at_terminal(&approve_line(&waiting), "prod").exits(0);
    shop.deploy().exits(0);
}

#[test]
fn a_command_runs_once_and_only_with_an_apply_that_has_work() {
    let log = "command = 'echo $YODEL_ENV $YODEL_STEP >> ran.log'";
    let shop = ungated(&format!(
        "steps.before = [{{ name = 'a', {log} }}]\nsteps.after = [{{ name = 'b', {log} }}]"
    ));
    shop.work.run(&["plan", "prod"]).exits(0).says("runs with the apply");
    shop.work.run(&["apply", "prod"]).exits(0);
    shop.work.run(&["apply", "prod"]).exits(0);
    assert_eq!(shop.work.read("ran.log"), "prod before\nprod after\n");
}

#[test]
fn a_failing_command_refuses_or_holds_and_what_it_prints_is_not_kept() {
    let step = "name = 'disk', command = 'echo hunter$((1+1)); exit 7'";
    ungated(&format!("steps.before = [{{ {step} }}]")).held(4).says("exit status: 7");

    let shop = ungated(&format!("steps.before = [{{ {step}, on_failure = 'approve' }}]"));
    shop.work.at_terminal(&approve_line(&shop.held(3)), "prod").exits(0).says("Approved");
    shop.deploy().exits(0).says("hunter2");
    let notes = shop.prod.rows("SELECT note FROM yodeler.history").concat();
    assert!(notes.contains("exit status: 7") && !notes.contains("hunter"), "{notes}");
}

#[test]
fn a_failing_step_after_the_apply_fails_the_run_and_the_migration_stays() {
    let step = "{ name = 'smoke', sql = 'SELECT count(*) FROM orders', expect = { min = 1 } }";
    let shop = ungated(&format!("steps.after = [{step}]"));
    shop.deploy().exits(1).says("the migrations are applied, but the step smoke");
    shop.work.run(&["status", "prod"]).exits(0);
}

#[test]
fn a_change_can_neither_add_a_step_nor_remove_one() {
    let shop = Shop::new("", "gate = \"never\"");
    shop.configure("", "gate = \"never\"\nsteps.before = [{ name = 'no', command = 'false' }]");
    shop.release("orders", ORDERS);
    shop.deploy().exits(0).never_says("Step no");

    shop.configure("", "gate = \"never\"");
    shop.release("total", WITH_TOTAL);
    shop.held(4).says("the step no");
}

#[test]
fn a_backfill_runs_only_a_command_that_the_base_commit_names() {
    let commands = |word: &str| format!("commands.fill = ['sh', '-c', 'echo {word} >> ran.log']");
    let shop = Shop::running("", "gate = \"never\"");
    shop.work
        .write("fill.json", r#"{"table": "public.orders", "batches": [1], "command": "fill"}"#);
    shop.configure(&commands("merged"), "gate = \"never\"");
    shop.work.run(&["new", "fill", "--backfill", "fill.json"]).exits(0);
    shop.push();
    shop.work.run(&["apply", "prod"]).exits(4).says("fill");
    assert!(!shop.work.path().join("ran.log").exists());

    shop.configure(&commands("changed"), "gate = \"never\"");
    shop.push();
    shop.work.run(&["apply", "prod"]).exits(0);
    assert_eq!(shop.work.read("ran.log"), "merged\n");
}
