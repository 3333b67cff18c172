//! How many writes the hub and the members take.

use rustix::process::Signal;

use convoy_test::objects::*;
use convoy_test::*;

const WORKLOADS: u64 = 100;

#[test]
fn a_workload_costs_few_writes_and_an_idle_or_restarted_hub_none() {
    let fed = Federation::start(&["--bare"]);
    let ns = &fed.namespace("budget");
    let rule = policy(ns, "all", &[&json!({"apiVersion": "apps/v1", "kind": "Deployment"})], &json!({}));
    let service = object("v1", "Service", ns, "door", &json!({"spec": {"type": "NodePort", "ports": [{"port": 80}]}}));
    let writes = || (fed.hub.writes(), fed.members.iter().map(Api::writes).sum::<u64>());
    // Quiet is an absence, so it can only be seen over some time: several probes, and more than any coalescing delay.
    let over_a_while = || {
        let before = writes();
        std::thread::sleep(std::time::Duration::from_secs(5));
        (before, writes())
    };
    let quiet = || {
        until("writes to stop", || matches!(over_a_while(), (before, after) if before == after));
        writes()
    };
    fed.hub.create(&[&rule, &policy(ns, "door", &[&service], &json!({})), &service, &deployment(ns, "warm-up", 2)]);
    until_eq("the warm-up", 1, || fed.hub.get(&rule)["status"]["applied"].clone());

    let start = quiet();
    let reads = fed.hub.reads_of("secrets");
    over_a_while();
    assert_eq!(fed.hub.reads_of("secrets"), reads, "a probe reads its member's Secret");
    let lists = fed.hub.lists_of("resourcebindings");
    let view = format!("/apis/cluster.karmada.io/v1alpha1/namespaces/{ns}/namespaceviews/clusters");
    fed.hub.kubectl(&["get", "--raw", &view]).ok();
    assert_eq!(fed.hub.lists_of("resourcebindings"), lists, "a namespace's view lists its bindings");
    std::thread::scope(|scope| {
        for lane in 0..4 {
            let fed = &fed;
            scope.spawn(move || {
                for n in 0..WORKLOADS / 4 {
                    fed.hub.create(&[&deployment(ns, &format!("w{lane}-{n}"), 2)]);
                }
            });
        }
    });
    until_eq("every workload", WORKLOADS + 1, || fed.hub.get(&rule)["status"]["applied"].clone());
    let end = quiet();
    let by_convoy = end.0 - start.0 - WORKLOADS;
    assert!(by_convoy <= WORKLOADS * (2 * 3 + 5), "{by_convoy} hub writes for {WORKLOADS} workloads");
    assert_eq!(end.1 - start.1, WORKLOADS * 3);

    fed.stop("convoy-hub", Signal::TERM);
    fed.up(&[]);
    assert_eq!(over_a_while().1, end);
}
