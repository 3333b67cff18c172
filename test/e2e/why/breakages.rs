//! Ways to break a workload, each with the cause that `why` must name. member1 is a push member, and member2 a pull member.

use convoy_test::objects::*;
use convoy_test::*;

use super::{first_lines, run_as_printed, suggested_command};

struct Breakage {
    object: Value,
    /// The first three lines have all of these.
    parts: Vec<String>,
    /// The printed command alone makes the object healthy.
    is_cured: bool,
}

struct Table<'a> {
    fed: &'a Federation,
    ns: String,
    rows: Vec<Breakage>,
}

impl Table<'_> {
    fn web(&self, name: &str) -> Value {
        deployment(&self.ns, name, 1)
    }

    fn expect(&mut self, object: &Value, parts: &[&str]) -> &mut Breakage {
        let parts = parts.iter().map(|part| (*part).to_owned()).collect();
        self.rows.push(Breakage { object: object.clone(), parts, is_cured: false });
        self.rows.last_mut().unwrap()
    }

    /// Creates the object under a policy of its name, which is returned.
    fn send(&self, object: &Value, placement: &Value, spec: &Value) -> Value {
        let [ns, name] = ["namespace", "name"].map(|field| text(&object["metadata"][field]));
        let rule = policy_with(ns, name, &[object], placement, spec);
        self.fed.hub.create(&[&rule, object]);
        rule
    }

    fn send_to(&self, member: &str, object: &Value) -> Value {
        self.send(object, &on(&[member]), &json!({}))
    }

    fn with_policies(&mut self) {
        let (hub, ns, one) = (&self.fed.hub, &self.ns.clone(), &on(&["member1"]));
        let [alone, labelled, checkout, astray, lazy] =
            ["alone", "labelled", "checkout", "astray", "lazy"].map(|it| self.web(it));
        let elsewhere = &self.fed.namespace("elsewhere");
        let labelled = with(&labelled, &json!({"metadata": {"namespace": elsewhere}}));
        let by_label =
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "labelSelector": {"matchLabels": {"tier": "front"}}});
        hub.create(&[&alone, &labelled, &checkout, &astray, &lazy, &policy(elsewhere, "front", &[&by_label], one)]);
        hub.create(&[&policy(ns, "typo", &[&self.web("chekout")], one)]);
        hub.create(&[&policy(elsewhere, "astray", &[&deployment(elsewhere, "astray", 1)], one)]);
        self.expect(&alone, &["is blocked", "no policy selects it", "add a policy"]).is_cured = true;
        self.expect(&labelled, &["needs the label tier=front (it is absent)"]);
        self.expect(&checkout, &["selects the name chekout, not checkout"]);
        self.expect(&astray, &[&format!("selects the namespace {elsewhere}, not {ns}")]).is_cured = true;

        let [orphan, held, patient, foreign, frozen] =
            ["orphan", "held", "patient", "foreign", "frozen"].map(|it| self.web(it));
        let (rule, held) = (
            self.send_to("member1", &orphan),
            with(&held, &json!({"metadata": {"finalizers": ["example.test/audit"]}})),
        );
        self.send_to("member1", &held);
        for it in [&orphan, &held] {
            self.fed.until_in(it, &["member1"]);
        }
        hub.delete(&rule);
        hub.delete(&held);
        hub.create(&[&policy_with(ns, "lazy", &[&lazy], one, &json!({"activationPreference": "Lazy"}))]);
        self.send(&patient, one, &json!({"dependentOverrides": ["mirror"]}));
        self.send(&foreign, one, &json!({"schedulerName": "volcano"}));
        self.send(&frozen, one, &json!({"suspension": {"dispatching": true}}));
        self.expect(&orphan, &["has lost its policy", "get no edits"]).is_cured = true;
        self.expect(&held, &["the finalizer example.test/audit holds it"]);
        self.expect(&lazy, &["is Lazy"]).is_cured = true;
        self.expect(&patient, &["waits for", "mirror"]);
        self.expect(&foreign, &["left to the scheduler volcano"]);
        self.expect(&frozen, &["in member1, dispatching is suspended"]).is_cured = true;
        let system = deployment("kube-public", ns, 1);
        hub.create(&[&system]);
        self.expect(&system, &["kube-public is a skipped namespace"]);
    }

    fn with_placements(&mut self) {
        let none = &json!({});
        let [misspelt, unmatched, spread] = ["misspelt", "unmatched", "spread"].map(|it| self.web(it));
        self.send_to("membr1", &misspelt);
        self.expect(&misspelt, &["membr1 does not exist (did you mean member1?)"]);
        self.send(&unmatched, &json!({"clusterAffinity": {"labelSelector": {"matchLabels": {"env": "prd"}}}}), none);
        self.expect(&unmatched, &["no cluster has what the policy asks for: the labels env=prd"]);
        let three = json!({"spreadConstraints": [{"spreadByField": "cluster", "minGroups": 3, "maxGroups": 3}]});
        self.send(&spread, &with(&on(&["member1", "member2"]), &three), none);
        self.expect(&spread, &["spreadConstraints cannot be met by the 2 clusters"]);
        let huge = with(&self.web("huge"), &requesting("64"));
        self.send(&huge, &crate::scheduling::dynamic(&["member1"]), none);
        self.expect(&huge, &["too little room", "limited by cpu"]);

        let group = &format!("{}.example.test", self.ns);
        let [gadget, widget] = ["Gadget", "Widget"].map(|kind| custom_kind(group, kind));
        let mut newer = widget.clone();
        newer["spec"]["versions"][0]["name"] = "v2".into();
        self.fed.hub.create(&[&gadget, &widget]);
        self.fed.members[0].create(&[&widget]);
        self.fed.members[1].create(&[&newer]);
        let [gadget, widget] =
            ["Gadget", "Widget"].map(|kind| object(&format!("{group}/v1"), kind, &self.ns, &kind.to_lowercase(), none));
        self.send_to("member1", &gadget);
        self.expect(&gadget, &[&format!("member1 does not serve Gadget at {group}/v1")]);
        self.send(&widget, &on(&["member1", "member2"]), none);
        let lack = format!("member2 does not serve Widget at {group}/v1, only at {group}/v2");
        until("its copy", || !self.fed.members[0].get(&widget).is_null());
        until(&lack, || text(&condition(&self.fed.binding(&widget), "KindServed")["message"]).contains(&lack));
        self.expect(&widget, &[&lack]);
    }

    fn with_refusals(&mut self) {
        let (fed, ns) = (self.fed, &self.ns.clone());
        let [overridden, invalid, taken, drifting] =
            ["overridden", "invalid", "taken", "drifting"].map(|it| self.web(it));
        fed.hub.create(&[&patching(&overridden, "broken", "/spec/absent/deeper", &json!(1))]);
        fed.hub.create(&[&patching(&invalid, "negative", "/spec/minReadySeconds", &json!(-1))]);
        fed.members[0].create(&[&taken]);
        for it in [&overridden, &invalid, &taken] {
            self.send_to("member1", it);
        }
        self.expect(&overridden, &[&format!("OverridePolicy {ns}/broken")]);
        self.expect(&invalid, &["spec.minReadySeconds: Invalid value"]);
        self.expect(&taken, &["already exists in the cluster", "conflictResolution"]);
        self.send(&drifting, &on(&["member2"]), &json!({"onDrift": "Report"}));
        fed.until_copies(&drifting, "/status/readyReplicas", &json!({"member2": 1}));
        fed.members[1].edit(&drifting, &json!({"spec": {"minReadySeconds": 1}}));
        self.expect(&drifting, &["in member2, it was changed in the member"]);

        let strict = &fed.namespace("strict");
        fed.members[1].create(&[&object(
            "v1",
            "ResourceQuota",
            strict,
            "no-pods",
            &json!({"spec": {"hard": {"pods": "0"}}}),
        )]);
        fed.members[0].label(&namespace(strict), "pod-security.kubernetes.io/enforce", Some("restricted"));
        let rules =
            json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}]);
        let within = json!({"resourceRules": rules, "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": strict}}});
        let validations =
            json!([{"expression": "has(object.metadata.labels.owner)", "message": "a pod needs an owner"}]);
        let admission =
            |kind, spec| object("admissionregistration.k8s.io/v1", kind, "", strict, &json!({"spec": spec}));
        fed.members[2].create(&[
            &admission("ValidatingAdmissionPolicy", json!({"matchConstraints": within, "validations": validations})),
            &admission(
                "ValidatingAdmissionPolicyBinding",
                json!({"policyName": strict, "validationActions": ["Deny"]}),
            ),
        ]);
        for (member, name, cause) in [
            (1, "counted", "exceeded quota: no-pods"),
            (0, "privileged", "violates PodSecurity \"restricted"),
            (2, "ownerless", &format!("ValidatingAdmissionPolicy '{strict}'")),
        ] {
            let trial = ["run", "trial", "--image=trial", "-n", strict, "--dry-run=server"];
            until("the rule to act", || fed.members[member].kubectl(&trial).stderr.contains(cause));
            // A StatefulSet has no condition for this, so its cause comes from an event.
            let refused = workload(if member == 1 { "StatefulSet" } else { "Deployment" }, strict, name, Some(1));
            self.send_to(MEMBERS[member], &refused);
            self.expect(&refused, &["its pods are refused", cause]);
        }

        let capped = &fed.namespace("capped");
        let quota =
            object(POLICY, "FederatedResourceQuota", capped, "team", &json!({"spec": {"overall": {"cpu": "1"}}}));
        fed.hub.create(&[&quota]);
        until("the quota", || !fed.hub.get(&quota)["status"].is_null());
        let greedy = with(&deployment(capped, "greedy", 1), &requesting("2"));
        self.send_to("member1", &greedy);
        self.expect(&greedy, &[&format!("FederatedResourceQuota({capped}/team) exceeded")]);
    }

    fn with_pods(&mut self) {
        let ns = &self.ns.clone();
        let unpullable = with(&self.web("unpullable"), &image("fake/web:1"));
        self.send(&unpullable, &on(&["member1", "member2"]), &json!({}));
        self.expect(&unpullable, &["in member1 and member2, container web cannot pull the image fake/web:1"]);
        let nameless = with(&self.web("nameless"), &pods(&json!({"serviceAccountName": "robot"})));
        self.fed.hub.create(&[&object("v1", "ServiceAccount", ns, "robot", &json!({}))]);
        self.send_to("member2", &nameless);
        self.expect(&nameless, &["need the ServiceAccount robot"]).is_cured = true;
        let db = database(ns, "db", 1);
        self.send_to("member2", &db);
        self.expect(&db, &[&format!("claim books-db-0, with the storage class {ns}, is not bound")]);

        let picky =
            with(&crate::jobs::job(ns, "picky", 1, &json!({})), &pods(&json!({"nodeSelector": {"disk": "tape"}})));
        self.send_to("member2", &picky);
        self.expect(&picky, &["is blocked", "no node takes its pod", "didn't match Pod's node affinity/selector"]);
        let late =
            with(&crate::jobs::job(ns, "late", 3600, &json!({})), &json!({"spec": {"activeDeadlineSeconds": 1}}));
        self.send_to("member1", &late);
        self.expect(&late, &["it has failed with DeadlineExceeded"]);

        // Simulated nodes run no container, so these states are written as a kubelet writes them.
        let backing_off = json!({"waiting": {"reason": "CrashLoopBackOff"}});
        let ended = |code, reason| json!({"terminated": {"exitCode": code, "reason": reason}});
        let secretless =
            json!({"waiting": {"reason": "CreateContainerConfigError", "message": "secret \"login\" not found"}});
        for (name, member, state, last, cause) in [
            ("crashing", 1, &backing_off, ended(3, "Error"), "container web keeps crashing with exit code 3"),
            ("hungry", 0, &backing_off, ended(137, "OOMKilled"), "exit code 137 (OOMKilled)"),
            ("secretless", 1, &secretless, json!({}), "need the Secret login"),
        ] {
            let (web, api) = (self.web(name), &self.fed.members[member]);
            self.send_to(MEMBERS[member], &web);
            self.fed.until_copies(&web, "/status/readyReplicas", &json!({MEMBERS[member]: 1}));
            let pod = api.list("v1", "Pod", ns).into_iter().find(|it| it["metadata"]["labels"]["app"] == name).unwrap();
            let mut container = pod["status"]["containerStatuses"][0].clone();
            (container["state"], container["lastState"]) = (state.clone(), last);
            (container["ready"], container["started"]) = (false.into(), false.into());
            let status =
                json!({"containerStatuses": [container], "conditions": [{"type": "Ready", "status": "False"}]});
            let pod = with(&pod, &json!({"apiVersion": "v1", "kind": "Pod"}));
            api.call(http::Method::PATCH, &(api.path(&pod) + "/status"), &json!({"status": status})).unwrap();
            self.expect(&web, &[cause]);
        }
    }

    fn with_changes(&mut self) {
        let (fed, ns) = (self.fed, &self.ns.clone());
        let [careful, risky, mover] = ["careful", "risky", "mover"].map(|it| self.web(it));
        let hasty = json!({"progressDeadlineSeconds": 5, "onFailure": "Rollback"});
        fed.hub.create(&[
            &rollout_policy(ns, "careful", &careful, &json!({"approval": true}), &json!({})),
            &stall(&mover, "member2"),
        ]);
        fed.hub.create(&[&rollout_policy(ns, "risky", &risky, &json!({}), &hasty)]);
        for (web, next) in [(&careful, "registry.example/shop/web:2"), (&risky, "fake/web:2")] {
            self.send(web, &on(&["member1", "member2"]), &json!({}));
            fed.until_copies(web, "/status/readyReplicas", &json!({"member1": 1, "member2": 1}));
            fed.until_phase(web, "Complete", 1);
            fed.hub.edit(web, &image(next));
        }
        self.expect(&careful, &["is waiting", "Stage rest waits for approval"]).is_cured = true;
        self.expect(&risky, &["is rolled back", "member1", "fake/web:2"]);
        let rule = self.send_to("member1", &mover);
        until_eq("the workload", 1, || fed.ready_in_all(&mover));
        fed.hub.edit(&rule, &placed(&on(&["member2"])));
        self.expect(&mover, &["in member2, container web cannot pull the image fake/shop/web:1"]);
    }
}

fn requesting(cpu: &str) -> Value {
    pods(&json!({"containers": [{"name": "web", "image": IMAGE, "resources": {"requests": {"cpu": cpu}}}]}))
}

fn ask(fed: &Federation, object: &Value) -> Outcome {
    let id = convoy_api::TemplateId::of(object);
    fed.ctl(&["why", &format!("{}.{}/{}", id.kind, id.group, id.name), "-n", &id.namespace])
}

#[test]
fn the_first_lines_name_each_cause_and_the_command_runs_as_printed() {
    let fed = &*Federation::shared_with(&crate::pull::FLAGS);
    fed.serve_exec(&[0, 1]);
    let mut table = Table { fed, ns: fed.namespace("broken"), rows: Vec::new() };
    table.with_changes();
    table.with_policies();
    table.with_placements();
    table.with_refusals();
    table.with_pods();
    assert!(table.rows.len() >= 25);

    let mut commands = Vec::new();
    for Breakage { object, parts, .. } in &table.rows {
        let mut printed = String::new();
        until_eq(&format!("{parts:?}"), String::new(), || {
            let outcome = ask(fed, object);
            printed.clone_from(&outcome.stdout);
            let is_named = outcome.code == Some(1) && parts.iter().all(|part| first_lines(&printed).contains(part));
            if is_named { String::new() } else { outcome.stdout + &outcome.stderr }
        });
        assert!(printed.lines().nth(2).unwrap().starts_with("Next: "), "{printed}");
        commands.push(suggested_command(&printed));
    }

    let listed = fed.ctl(&["why", "-n", &table.ns]);
    assert_eq!(listed.code, Some(1));
    assert_mentions(&listed.stdout, &["ImagePull (2 blocked)", "NoPolicy (3 blocked)", "RolledBack (1 rolled back)"]);
    let everywhere = fed.ctl(&["why", "-A"]).stdout;
    for id in table.rows.iter().map(|row| convoy_api::TemplateId::of(&row.object)) {
        assert_eq!(listed.stdout.contains(&format!("  {id}: ")), id.namespace == table.ns, "{id}");
        assert_eq!(everywhere.contains(&format!("  {id}: ")), id.namespace != "kube-public", "{id}");
    }
    let found = fed.ctl(&["logs", "deploy/crashing", "-n", &table.ns, "--tail", "5", "--previous"]);
    assert_mentions(&found.ok(), &["member2", "crashing-"]);
    fed.ctl(&["logs", "absent", "-n", &table.ns]).fails_with(&["no member runs a Pod absent"]);

    for command in commands.iter().flatten() {
        let outcome = run_as_printed(command);
        // As with diff, 1 says that there are differences.
        assert_eq!(outcome.code, Some(command.contains(" diff ").into()), "{command}: {outcome:#?}");
    }
    for Breakage { object, parts, is_cured } in &table.rows {
        if *is_cured {
            until_eq(&format!("the cure of {parts:?}"), Some(0), || ask(fed, object).code);
        }
    }
    fed.until_in(&table.web("orphan"), &["member1"]);
    fed.hub.until_gone(&table.web("held"));
    fed.hub.delete(&namespace(&table.ns));
}
