//! The job queue.

use std::collections::BTreeMap;

use rustix::process::Signal;

use crate::finished::until_finished;
use crate::scheduling::{dynamic, offer, resource, until_scheduled};
use convoy_api::keys;
use convoy_test::objects::*;
use convoy_test::*;

const FOR_EVER: i32 = 3600;

fn in_one_of(members: &[&str]) -> Value {
    with(&on(members), &json!({"spreadConstraints": [{"spreadByField": "cluster", "maxGroups": 1}]}))
}

fn all_jobs() -> Value {
    json!({"apiVersion": "batch/v1", "kind": "Job"})
}

pub fn job(ns: &str, name: &str, seconds: i32, limits: &Value) -> Value {
    let spec = json!({"restartPolicy": "Never", "containers": [{"name": "train", "image": IMAGE, "resources": {"limits": limits}}]});
    let template = json!({"metadata": {"annotations": {keys::RUN_SECONDS: seconds.to_string()}}, "spec": spec});
    object("batch/v1", "Job", ns, name, &json!({"spec": {"template": template}}))
}

fn needing(ns: &str, name: &str, each: i32) -> Value {
    job(ns, name, FOR_EVER, &json!({resource(ns): each}))
}

fn preemptible(job: &Value) -> Value {
    with(job, &json!({"metadata": {"labels": {keys::PREEMPTIBLE: "true"}}}))
}

/// Creates a PriorityClass, and a policy that gives it to the job.
fn make_urgent(fed: &Federation, ns: &str, job: &Value, placement: &Value) {
    let spec = json!({"schedulePriority": {"priorityClassSource": "KubePriorityClass", "priorityClassName": ns}});
    let class = object("scheduling.k8s.io/v1", "PriorityClass", "", ns, &json!({"value": 1000}));
    fed.hub.create(&[&class, &policy_with(ns, "urgent", &[job], placement, &spec)]);
    fed.settle(ns);
}

fn until_running_in(fed: &Federation, job: &Value, member: &str) {
    fed.until_copies(job, "/status/ready", &json!({member: 1}));
}

/// The pods that have not ended, in each member. Pending ones count too.
fn live_pods(fed: &Federation, ns: &str) -> [usize; 3] {
    let is_live = |pod: &&Value| !["Succeeded", "Failed"].contains(&text(&pod["status"]["phase"]));
    fed.members.each_ref().map(|member| member.list("v1", "Pod", ns).iter().filter(is_live).count())
}

/// Called by the pull tests, so that the hub counts member1 itself and asks member2's agent. It needs all their cores.
pub fn twelve_jobs_take_turns_and_an_urgent_one_preempts_although_the_hub_is_killed(
    fed: &Federation,
    hub_flags: &[&str],
) {
    let (ns, placement) = (&fed.namespace("turns"), in_one_of(&["member1", "member2"]));
    let restart = || {
        fed.stop("convoy-hub", Signal::KILL);
        fed.up(hub_flags);
    };
    let until_within_room = |what: &str, is_done: &mut dyn FnMut() -> bool| {
        until(what, || {
            let pods = live_pods(fed, ns);
            assert!(pods.iter().all(|count| *count <= 2), "more pods than fit: {pods:?}");
            is_done()
        });
    };
    let cores = json!({"cpu": "5"});
    let jobs: Vec<_> = (0..12).map(|n| job(ns, &format!("batch-{}", 12 - n), 10, &cores)).collect();
    let urgent = job(ns, "urgent", 2, &cores);
    make_urgent(fed, ns, &urgent, &placement);
    fed.hub.create(&[&policy(ns, "jobs", &[&all_jobs()], &placement)]);
    fed.settle(ns);
    fed.hub.create(&jobs.iter().collect::<Vec<_>>());
    let finished = || fed.hub.list("batch/v1", "Job", ns).iter().filter(|it| it["status"]["succeeded"] == 1).count();
    until_within_room("the first four", &mut || finished() >= 4);
    restart();
    until_within_room("all twelve", &mut || finished() == 12);
    let ran = fed.members.iter().flat_map(|member| member.list("v1", "Pod", ns));
    let starts: BTreeMap<_, _> =
        ran.map(|pod| (text(&pod["metadata"]["name"]).to_owned(), pod["status"]["startTime"].clone())).collect();
    let start = |job: &Value| {
        starts
            .iter()
            .find(|(pod, _)| pod.starts_with(&format!("{}-", text(&job["metadata"]["name"]))))
            .unwrap()
            .1
            .to_string()
    };
    assert_eq!(starts.len(), 12);
    assert!(jobs[..4].iter().map(start).max() < jobs[8..].iter().map(start).min(), "{starts:#?}");

    let firm = ["a", "b", "c"].map(|name| job(ns, name, FOR_EVER, &cores));
    let meek = preemptible(&job(ns, "meek", FOR_EVER, &cores));
    fed.hub.create(&[&firm[0], &firm[1], &firm[2], &meek]);
    until_eq("a full fleet", [2, 2, 0], || live_pods(fed, ns));
    let (kept, first_run) = (firm.each_ref().map(|it| fed.uids(it)), fed.uids(&meek));
    fed.hub.create(&[&urgent]);
    fed.hub.until_event(&meek, &["ReturnedToQueue", "Preempted"]);
    restart();
    until_within_room("the urgent job", &mut || fed.hub.get(&urgent)["status"]["succeeded"] == 1);
    until_within_room("its victim", &mut || fed.uids(&meek) != first_run && fed.hub.get(&meek)["status"]["ready"] == 1);
    assert_eq!(firm.each_ref().map(|it| fed.uids(it)), kept);
    fed.hub.delete(&namespace(ns));
}

#[test]
fn a_waiting_job_shows_its_place_to_its_team_and_a_finished_one_frees_room_and_quota() {
    let fed = &*Federation::shared();
    let ns = &fed.namespace("queued");
    offer(fed, ns, 0, [1, 1]);
    offer(fed, ns, 1, [3, 0]);
    let quota = json!({"spec": {"overall": {resource(ns): "4"}}});
    let quota = object("policy.karmada.io/v1alpha1", "FederatedResourceQuota", ns, "devices", &quota);
    fed.hub.create(&[&quota, &tenant(ns, &MEMBERS), &policy(ns, "jobs", &[&all_jobs()], &in_one_of(&MEMBERS))]);
    fed.settle(ns);
    let [first, second, small, extra] =
        [("first", 3), ("second", 3), ("small", 1), ("extra", 1)].map(|(name, each)| needing(ns, name, each));
    fed.hub.create(&[&first]);
    until_running_in(fed, &first, "member2");
    fed.hub.create(&[&second, &small]);
    until_running_in(fed, &small, "member1");
    fed.hub.create(&[&extra]);
    until_scheduled(fed, &extra, "QuotaExceeded");
    until_eq("the Job", "True", || condition(&fed.hub.get(&second), "Suspended")["status"].take());
    let why = condition(&fed.binding(&second), "Scheduled");
    assert_eq!(why["reason"], "Unschedulable");
    assert_mentions(text(&why["message"]), &["are not enough to schedule", &format!("limited by {}", resource(ns))]);

    let team = fed.hub.as_user("researcher", &[ns]);
    let used = format!("member2 {} 3 0", resource(ns));
    let shown = || team.ctl(&["queue", "-n", ns]).stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    until("the devices in use", || shown().contains(&used));
    assert_mentions(&shown(), &["Job/first Running", &format!("1 {ns} Job/second Waiting"), "exceeded for resource"]);
    assert_mentions(
        &team.ctl(&["why", "job/second", "-n", ns]).stdout,
        &["number 1 of 2", "member2 has 3 used and 0 free"],
    );
    assert_mentions(&fed.ctl(&["why", "job/second", "-n", ns]).stdout, &["in the job queue, with priority 0"]);
    assert_mentions(
        &fed.metrics(),
        &[&format!(r#"convoy_job_requests{{job_namespace="{ns}",resource="{}"}} 4"#, resource(ns))],
    );

    fed.hub.delete(&extra);
    fed.members[1]
        .kubectl(&["annotate", "pods", "--all", "-n", ns, "--overwrite", &format!("{}=0", keys::RUN_SECONDS)])
        .ok();
    until_finished(fed, &first);
    until_running_in(fed, &second, "member2");
    until_eq("the Job", "False", || condition(&fed.hub.get(&second), "Suspended")["status"].take());
    fed.hub.delete(&tenant(ns, &MEMBERS));
    fed.hub.delete(&namespace(ns));
}

#[test]
fn a_job_that_no_node_takes_is_placed_elsewhere_and_a_preempted_one_keeps_its_completions() {
    let fed = &*Federation::shared();
    let ns = &fed.namespace("recalled");
    offer(fed, ns, 0, [4, 0]);
    offer(fed, ns, 1, [1, 0]);
    // The estimates know nothing of pod affinity, and only member2 has a pod to run beside.
    let anchor =
        json!({"metadata": {"labels": {"role": "anchor"}}, "spec": {"containers": [{"name": "a", "image": IMAGE}]}});
    until("the anchor", || fed.members[1].try_create(&object("v1", "Pod", ns, "anchor", &anchor)).is_ok());
    let beside = json!([{"labelSelector": {"matchLabels": {"role": "anchor"}}, "topologyKey": "kubernetes.io/os"}]);
    let affinity = json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": beside}}});
    let picky =
        with(&with(&preemptible(&needing(ns, "picky", 1)), &pods(&affinity)), &json!({"spec": {"completions": 3}}));
    let urgent = job(ns, "urgent", 1, &json!({resource(ns): 1}));
    make_urgent(fed, ns, &urgent, &in_one_of(&["member2"]));
    let rule = policy(ns, "picky", &[&picky], &dynamic(&["member1", "member2"]));
    fed.hub.create(&[&rule, &picky]);
    fed.until_in(&picky, &["member1"]);
    until("its second cluster", || {
        // The new cluster is read first, so that a copy which is seen after it really is there at the same time.
        let has_moved = !fed.members[1].get(&picky).is_null();
        assert!(!has_moved || fed.members[0].get(&picky).is_null() && live_pods(fed, ns)[0] == 0);
        has_moved
    });
    until_running_in(fed, &picky, "member2");
    fed.members[1]
        .kubectl(&[
            "annotate",
            "pods",
            "-l=job-name=picky",
            "-n",
            ns,
            "--overwrite",
            &format!("{}=0", keys::RUN_SECONDS),
        ])
        .ok();
    until_eq("one completion", 1, || fed.hub.get(&picky)["status"]["succeeded"].take());

    fed.hub.edit(&rule, &placed(&on(&["member2"])));
    fed.hub.create(&[&urgent]);
    until_finished(fed, &urgent);
    fed.until_copies(&picky, "/spec/completions", &json!({"member2": 2}));
    fed.hub.delete(&namespace(ns));
}

#[test]
fn a_cluster_that_can_grow_gets_the_jobs_that_fit_nowhere_else_up_to_its_size() {
    let fed = &*Federation::exclusive();
    let ns = &fed.namespace("growing");
    offer(fed, ns, 1, [1, 0]);
    let most = |amount: Value| json!({"spec": {"maxCapacity": {resource(ns): amount}}});
    assert_mentions(
        &fed.hub.try_edit(&cluster("member1"), &most(json!("-1"))).unwrap_err().to_string(),
        &["spec.maxCapacity"],
    );
    fed.hub.edit(&cluster("member1"), &most(json!("2")));
    let jobs = ["a", "b", "c", "d"].map(|name| needing(ns, name, 1));
    fed.hub.create(&[&policy(ns, "jobs", &[&all_jobs()], &in_one_of(&MEMBERS))]);
    for (job, member) in jobs.iter().zip(["member2", "member1", "member1"]) {
        fed.hub.create(&[job]);
        fed.until_in(job, &[member]);
    }
    fed.hub.create(&[&jobs[3]]);
    until_scheduled(fed, &jobs[3], "Unschedulable");
    fed.hub.edit(&cluster("member1"), &json!({"spec": {"maxCapacity": null}}));
    fed.hub.delete(&namespace(ns));
}

#[test]
fn claimed_devices_are_counted_by_their_class_and_the_claim_template_follows() {
    const API: &str = "resource.k8s.io/v1";
    let fed = &*Federation::shared();
    let ns = &fed.namespace("devices");
    let driver = format!("{ns}.example.test");
    let selector = format!(r#"device.driver == "{driver}" && device.attributes["{driver}"].type == "gpu""#);
    let class =
        object(API, "DeviceClass", "", ns, &json!({"spec": {"selectors": [{"cel": {"expression": selector}}]}}));
    for (member, kinds) in [(0, ["gpu", "mig", "mig"]), (1, ["gpu"; 3])] {
        let device = |(n, kind)| json!({"name": format!("d{n}"), "attributes": {"type": {"string": kind}}});
        let (node, devices): (_, Value) =
            (format!("{}-node1", MEMBERS[member]), kinds.into_iter().enumerate().map(device).collect());
        let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
        let spec = json!({"spec": {"driver": driver, "nodeName": node, "pool": pool, "devices": devices}});
        fed.members[member].create(&[&class, &object(API, "ResourceSlice", "", ns, &spec)]);
    }
    let requests = json!([{"name": "gpus", "exactly": {"deviceClassName": ns, "count": 2}}]);
    let pair = object(
        API,
        "ResourceClaimTemplate",
        ns,
        "pair",
        &json!({"spec": {"spec": {"devices": {"requests": requests}}}}),
    );
    let claims = pods(&json!({"resourceClaims": [{"name": "gpus", "resourceClaimTemplateName": "pair"}]}));
    let [first, second] = ["first", "second"].map(|name| with(&job(ns, name, FOR_EVER, &json!({})), &claims));
    let rule = policy_with(ns, "jobs", &[&all_jobs()], &in_one_of(&MEMBERS), &json!({"propagateDeps": true}));
    fed.hub.create(&[&pair, &rule, &first]);
    until_running_in(fed, &first, "member2");
    fed.hub.create(&[&second]);
    until_scheduled(fed, &second, "Unschedulable");
    fed.until_in(&pair, &["member2"]);
    fed.hub.delete(&first);
    until_running_in(fed, &second, "member2");
    fed.hub.delete(&namespace(ns));
}

#[test]
fn a_training_job_waits_until_all_its_pod_templates_fit_in_one_cluster() {
    let fed = &*Federation::shared();
    let ns = &fed.namespace("training");
    let crd = custom_kind("kubeflow.org", "TFJob");
    for api in fed.members.iter().chain([&fed.hub]) {
        api.create(&[&crd]);
    }
    offer(fed, ns, 0, [2, 2]);
    offer(fed, ns, 1, [3, 1]);
    let role =
        |replicas: i32, each| json!({"replicas": replicas, "template": needing(ns, "", each)["spec"]["template"]});
    let spec = json!({"spec": {"tfReplicaSpecs": {"Chief": role(1, 3), "Worker": role(2, 1)}}});
    let training = object("kubeflow.org/v1", "TFJob", ns, "train", &spec);
    fed.hub.create(&[&policy(ns, "train", &[&training], &dynamic(&["member1", "member2"])), &training]);
    until_scheduled(fed, &training, "Unschedulable");
    offer(fed, ns, 1, [3, 2]);
    fed.until_in(&training, &["member2"]);
    fed.hub.delete(&namespace(ns));
}
