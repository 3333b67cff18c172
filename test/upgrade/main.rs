//! Upgrades a federation that an older build made: first the hub, and later the agent. `hack/upgrade-test.sh` runs it.
#![expect(clippy::unwrap_used, reason = "a panic is how a test fails")]

use std::path::PathBuf;
use std::process::Command;

use clap::Parser;
use convoy_test::objects::{leaving_data, namespace, on, policy, volume_claim};
use convoy_test::upgrade::{NAMESPACE, Shop, record};
use convoy_test::{Federation, assert_mentions, json, until};
use rustix::process::Signal;

#[derive(Parser)]
struct Arguments {
    /// The directory of the older convoy and convoyctl
    older: PathBuf,
    /// Also write what the older build stored to this file, for the end-to-end test
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
}

const AGENT: &str = "convoy-agent-member3";

fn main() {
    let Arguments { older, record: file } = Arguments::parse();
    let (fed, shop) =
        (Federation::launch(Command::new(older.join("convoyctl")), &["--pull-members=1"]), Shop::default());
    shop.open(&fed);
    if let Some(file) = file {
        std::fs::write(file, format!("{:#}\n", record(&fed))).unwrap();
    }
    let (before, agent) = (shop.identities(&fed), fed.pid(AGENT));
    println!("The older build holds a move, and waits for an approval");

    fed.stop("convoy-hub", Signal::TERM);
    fed.up(&[]);
    shop.until_taken_up(&fed, "hub");
    assert_eq!((shop.identities(&fed), fed.pid(AGENT)), (before, agent));
    shop.carry_on(&fed);
    println!("The present hub replaced nothing, and both went on with the older agent");

    the_older_agent_is_kept_from_deleting_data(&fed, &shop);
    println!("The older agent deleted no claim");

    let books = fed.alive(2, &shop.books);
    fed.disks(NAMESPACE, &[1], 1);
    let staying =
        || [fed.members[2].list("v1", "Pod", NAMESPACE), fed.members[2].list("apps/v1", "Deployment", NAMESPACE)];
    let uids = || {
        staying()
            .concat()
            .iter()
            .map(|it| it["metadata"].clone())
            .filter(|it| it["name"] != "db-0")
            .map(|it| it["uid"].clone())
            .collect::<Vec<_>>()
    };
    let before = uids();
    fed.stop(AGENT, Signal::TERM);
    fed.up(&[]);
    fed.until_copies(&shop.database, "/status/readyReplicas", &json!({"member2": 1}));
    fed.until_leftovers(NAMESPACE, &["member3/books-db-0"]);
    assert_eq!((uids(), fed.alive(2, &shop.books)), (before, books));
    println!("The present agent replaced nothing, and let the database go without its claim");
}

fn the_older_agent_is_kept_from_deleting_data(fed: &Federation, shop: &Shop) {
    assert_mentions(&fed.ctl(&["doctor"]).stdout, &["the agent of member3", "upgrade it"]);
    fed.hub.edit(&shop.database, &leaving_data());
    fed.until_held(&shop.database, &json!({"member3": "AgentOutdated"}));

    let ns = &fed.namespace("deleted");
    let books = volume_claim(ns, "books");
    fed.disks(ns, &[2], 1);
    fed.hub.create(&[&policy(ns, "books", &[&books], &on(&["member3"])), &books]);
    let uid = fed.until_bound(2, &books);
    fed.hub.delete(&namespace(ns));
    until("its Works to go", || {
        !fed.hub
            .list("work.karmada.io/v1alpha1", "Work", "karmada-es-member3")
            .iter()
            .any(|it| it.to_string().contains(ns))
    });
    assert_eq!((fed.alive(2, &books), fed.alive(2, &namespace(ns)).is_string()), (uid, true));
}
