//! An agent with many Works, on real servers.

use convoy_test::objects::{on, policy};
use convoy_test::{Federation, within};
use rustix::process::Signal;

use crate::meter::{PATIENCE, Use, until_quiet};
use crate::report::Figures;
use crate::workload::{HUB_FLAGS, all_deployments, bare_federation_flags, numbered, submit};

const AGENT: &str = "convoy-agent-member3";

pub fn measure(count: usize) -> Figures {
    let fed = Federation::start(&[&["--pull-members=1"], &bare_federation_flags()[..]].concat());
    let ns = &fed.namespace("agent");
    let rule = policy(ns, "all", &[&all_deployments()], &on(&["member3"]));
    let used = || Use::of(fed.pid(AGENT).as_raw_nonzero().get().unsigned_abs());
    let all_writes = || fed.hub.writes() + fed.members[2].writes();
    let before = used();
    fed.hub.create(&[&rule]);
    submit(&fed.hub, count, |n| numbered(ns, n));
    let mut highest = 0.0;
    within(PATIENCE, "the policy's status", count, || {
        highest = used().mib.max(highest);
        fed.hub.get(&rule)["status"]["applied"].take()
    });
    let (writes, after) = (until_quiet(all_writes), used());

    fed.stop(AGENT, Signal::TERM);
    fed.up(&HUB_FLAGS);
    within(PATIENCE, "the agent to rest", true, || {
        let before = used().cpu_ms;
        until_quiet(all_writes);
        used().cpu_ms - before < 100.0
    });
    vec![
        ("Agent CPU per Work, ms", (after.cpu_ms - before.cpu_ms) / count as f64),
        ("Memory with no workloads, MiB", before.mib),
        ("Memory, highest seen, MiB", highest.max(after.mib)),
        ("Memory, MiB", after.mib),
        ("Restart: writes", (until_quiet(all_writes) - writes) as f64),
        ("Restart: memory, MiB", used().mib),
    ]
}
