//! Work runs once.

use convoy_test::objects::*;
use convoy_test::*;

pub fn job(namespace: &str, spec: &Value) -> Value {
    let body = with(&json!({"spec": {"template": pod_template("count")}}), &pods(&json!({"restartPolicy": "Never"})));
    with(&object("batch/v1", "Job", namespace, "count", &body), &json!({"spec": spec}))
}

pub fn until_finished(fed: &Federation, job: &Value) {
    until_eq("the Job", "True", || condition(&fed.hub.get(job), "Complete")["status"].take());
}

fn until_reconciled(fed: &Federation, job: &Value, round: &str) {
    fed.hub.label(job, "round", Some(round));
    until("the edit to be applied", || {
        let work = fed.hub.get(&work_of(job, "member1"));
        work["spec"]["workload"]["manifests"][0]["metadata"]["labels"]["round"] == round
            && condition(&work, "Applied")["observedGeneration"] == work["metadata"]["generation"]
    });
}

#[test]
fn a_finished_job_takes_edits_and_is_not_run_again_by_a_policy_edit_or_a_clean_up() {
    let fed = Federation::shared();
    let ns = &fed.namespace("finished");
    let job = job(ns, &json!({}));
    let rule = policy(ns, "one", &[&job], &on(&["member1"]));
    fed.hub.create(&[&rule, &job]);
    until_finished(&fed, &job);
    let ran = fed.uids(&job);

    fed.hub.edit(&rule, &placed(&on(&["member2"])));
    until_eq("the new placement", "member2", || {
        fed.binding(&job)["spec"]["placement"]["clusterAffinity"]["clusterNames"][0].take()
    });
    until_reconciled(&fed, &job, "1");
    assert_eq!((fed.uids(&job), fed.copies(&job, "/metadata/labels/round")), (ran, json!({"member1": "1"})));
    assert_eq!(fed.hub.get(&work_of(&job, "member2")), Value::Null);

    fed.members[0].kubectl(&["delete", "job/count", "-n", ns]).ok();
    until_reconciled(&fed, &job, "2");
    assert_eq!(fed.uids(&job), json!({}));
    assert_eq!(fed.binding(&job)["status"]["aggregatedStatus"][0]["status"]["succeeded"], 1);

    // This is what `convoyctl drain` stores.
    let task = json!({"fromCluster": "member1", "producer": "convoyctl", "reason": "Drain"});
    fed.hub.edit(&binding_of(&job), &json!({"spec": {"clusters": null, "gracefulEvictionTasks": [task]}}));
    fed.hub.until_gone(&work_of(&job, "member1"));
    fed.hub.label(&job, "round", Some("3"));
    fed.settle(ns);
    assert_eq!((fed.uids(&job), fed.binding(&job)["spec"]["clusters"].take()), (json!({}), Value::Null));
}

#[test]
fn a_divided_job_runs_exactly_its_completions_after_edits() {
    let fed = Federation::shared();
    let ns = &fed.namespace("completions");
    let job = job(ns, &json!({"completions": 6, "parallelism": 2, "suspend": true}));
    let rule = policy(ns, "spread", &[&job], &weighted(&[("member1", 1), ("member2", 1)]));
    fed.hub.create(&[&rule, &job]);
    fed.until_copies(&job, "/spec/completions", &json!({"member1": 3, "member2": 3}));
    fed.hub.edit(&rule, &placed(&weighted(&MEMBERS.map(|member| (member, 1)))));
    fed.hub.edit(&job, &json!({"spec": {"parallelism": 6}}));
    fed.until_copies(&job, "/spec/parallelism", &json!({"member1": 3, "member2": 3}));
    fed.hub.edit(&rule, &placed(&weighted(&[("member1", 1), ("member3", 1)])));
    fed.until_copies(&job, "/spec/completions", &json!({"member1": 3, "member3": 3}));
    fed.hub.edit(&job, &json!({"spec": {"parallelism": 1, "suspend": false}}));
    until_finished(&fed, &job);
    assert_eq!(fed.hub.get(&job)["status"]["succeeded"], 6);
    assert_eq!(fed.copies(&job, "/status/succeeded"), json!({"member1": 3, "member3": 3}));
}

#[test]
fn a_workflow_that_its_time_to_live_deletes_is_not_run_again() {
    let fed = Federation::shared();
    let ns = &fed.namespace("expiring");
    let mut crd = custom_kind("argoproj.io", "Workflow");
    crd["spec"]["versions"][0]["name"] = "v1alpha1".into();
    let member = &fed.members[0];
    member.create(&[&crd]);
    fed.hub.create(&[&crd]);
    let spec = json!({"spec": {"ttlStrategy": {"secondsAfterCompletion": 0}}});
    let flows = ["seen", "unseen"].map(|name| object("argoproj.io/v1alpha1", "Workflow", ns, name, &spec));
    fed.hub.create(&[&policy(ns, "one", &flows.each_ref(), &on(&["member1"])), &flows[0], &flows[1]]);
    for flow in &flows {
        until_eq("its report", "True", || condition(&fed.binding(flow), "FullyApplied")["status"].take());
    }
    member.edit(&flows[0], &json!({"status": {"phase": "Succeeded"}}));
    for flow in &flows {
        member.delete(flow);
    }
    let report = |flow| fed.binding(flow)["status"]["aggregatedStatus"][0].take();
    until_eq("its last status", "Succeeded", || report(&flows[0])["status"]["phase"].take());
    until("the reason", || text(&report(&flows[1])["appliedMessage"]).contains("may have run to its end"));
    assert_eq!(flows.each_ref().map(|flow| member.get(flow)), [Value::Null, Value::Null]);
}

#[test]
fn an_indexed_job_is_placed_whole() {
    let fed = Federation::shared();
    let ns = &fed.namespace("indexed");
    let job = job(ns, &json!({"completionMode": "Indexed", "completions": 4, "parallelism": 4}));
    fed.hub.create(&[&policy(ns, "both", &[&job], &weighted(&[("member1", 1), ("member2", 2)])), &job]);
    until_finished(&fed, &job);
    assert_eq!(fed.copies(&job, "/status/completedIndexes"), json!({"member2": "0-3"}));
}

#[test]
fn a_job_of_another_manager_is_left_to_it() {
    let fed = Federation::shared();
    let ns = &fed.namespace("managed");
    let job = job(ns, &json!({"managedBy": "example.test/dispatcher"}));
    fed.hub.create(&[&policy(ns, "all", &[&job], &json!({})), &job]);
    until_eq("the reason", "ManagedElsewhere", || condition(&fed.binding(&job), "Scheduled")["reason"].take());
    assert_eq!((fed.uids(&job), fed.hub.get(&job)["status"].take()), (json!({}), json!({})));
}
