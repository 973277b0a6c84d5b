//! Webhooks and Slack messages.

use hmac::{Hmac, KeyInit, Mac};
use serde_json::Value;
use yodel_testkit::Project;
use yodel_testkit::mock::{Mock, Reply};

use crate::shop::*;

const NOTIFY: &str = "notify = { webhook = 'HOOK', key = 'KEY', slack = 'SLACK' }";

fn job(shop: &Shop, mock: &Mock) -> Project {
    let mut job = shop.job();
    job.set_variable("HOOK", &format!("{}/hook/s3cret", mock.url));
    job.set_variable("SLACK", &format!("{}/slack/s3cret", mock.url));
    job.set_variable("KEY", "the key");
    job
}

fn events(mock: &Mock) -> Vec<String> {
    mock.calls("POST /hook").iter().map(|call| call.header("x-yodel-event").to_owned()).collect()
}

#[test]
fn each_occasion_is_sent_signed_and_a_success_is_not() {
    let shop = Shop::running(&format!("{NOTIFY}\n{NO_DROPS}"), "");
    let mock = Mock::start(|_| Reply::new(200, Value::Null));
    let run = |command: &str, code| job(&shop, &mock).run(&[command, "prod"]).exits(code);
    let id = shop.release("total", WITH_TOTAL);
    run("plan", 0);
    run("apply", 3);
    let digest = shop.work.approve("prod");
    run("apply", 0);
    shop.prod.execute("ALTER TABLE orders ADD \"<!channel>\" text");
    run("drift", 2);
    shop.work.hand_written("broken", "ALTER TABLE orders ADD \"<!channel>\" text;");
    shop.push();
    shop.work.approve("prod");
    run("apply", 1);
    shop.work.hand_written("wipe", "TRUNCATE orders;");
    shop.push();
    run("plan", 0);
    run("apply", 4);
    assert_eq!(events(&mock), ["waiting", "drift", "failed", "refused", "refused"]);

    let calls = mock.calls("POST /hook");
    let waiting = calls[0].json();
    assert_eq!((&waiting["migrations"][0], &waiting["status"]), (&id.into(), &3.into()));
    assert_eq!(waiting["approve"], format!("yodel approve prod --plan {digest}"));
    assert_eq!(calls[1].json()["drift"]["changed"][0], "public.orders");
    let mut mac = Hmac::<sha2::Sha256>::new_from_slice(b"the key").unwrap();
    mac.update(format!("{}.{}", calls[0].header("x-yodel-timestamp"), calls[0].body).as_bytes());
    let signature = format!("sha256={}", hex::encode(mac.finalize().into_bytes()));
    assert_eq!(calls[0].header("x-yodel-signature"), signature);
    let failure = &mock.calls("POST /slack")[2].body;
    assert!(failure.contains("&lt;!channel&gt;") && !failure.contains('<'), "{failure}");
}

#[test]
fn a_receiver_that_fails_is_tried_again_and_leaves_the_exit_code_alone() {
    let shop = Shop::new(NOTIFY, "");
    shop.release("orders", ORDERS);
    let status = |route: &str| if route.contains("hook") { 503 } else { 404 };
    let mock = Mock::start(move |call| Reply::new(status(&call.route), Value::Null));
    let run = job(&shop, &mock).run(&["apply", "prod"]).exits(3).never_says("s3cret");
    run.says("the URL in HOOK answered 503").says("the URL in SLACK answered 404");
    assert_eq!((events(&mock).len(), mock.calls("POST /slack").len()), (3, 1));
}

#[test]
fn nothing_is_sent_unsigned_or_unasked() {
    let mock = Mock::start(|_| Reply::new(200, Value::Null));
    for settings in ["webhook = 'HOOK'", "webhook = 'HOOK', key = 'KEY', events = ['drift']"] {
        let shop = Shop::new(&format!("notify = {{ {settings} }}"), "");
        shop.release("orders", ORDERS);
        job(&shop, &mock).run(&["apply", "prod"]).exits(3);
    }
    assert!(mock.calls("").is_empty());
}
