//! What the administrator of one hub namespace can and cannot put into members, with no Tenant.

use convoy_api::keys;
use convoy_test::objects::*;
use convoy_test::*;

const RBAC: &str = "rbac.authorization.k8s.io/v1";

fn role_binding(ns: &str, name: &str, user: &str, role: &str) -> Value {
    let body = json!({"roleRef": {"kind": "ClusterRole", "name": role}, "subjects": [{"kind": "User", "name": user}]});
    object(RBAC, "RoleBinding", ns, name, &body)
}

/// A user, named as the namespace, who is its `admin` and may write its policies.
fn team_admin(fed: &Federation, ns: &str) -> Api {
    let rule = json!({"apiGroups": ["policy.karmada.io", "rollout.convoy.dev"], "resources": ["propagationpolicies", "overridepolicies", "rolloutpolicies"], "verbs": ["*"]});
    fed.hub.grant(ns, ns, "policies", &[rule]);
    fed.hub.create(&[&role_binding(ns, "admin", ns, "admin")]);
    let user = fed.hub.as_user(ns, &["everyone"]);
    until("the permissions", || user.kubectl(&["get", "pods", "-n", ns]).code == Some(0));
    user
}

#[track_caller]
fn until_refused(fed: &Federation, template: &Value, parts: &[&str]) {
    until_eq("the refusal", Ok::<(), String>(()), || {
        let message = text(&condition(&fed.binding(template), "Authorized")["message"]).to_owned();
        if parts.iter().all(|part| message.contains(part)) { Ok(()) } else { Err(message) }
    });
}

#[test]
fn an_override_gives_no_role_that_the_hub_would_refuse_its_author() {
    let fed = Federation::shared();
    let ns = &fed.namespace("escalation");
    let user = team_admin(&fed, ns);
    let viewers = role_binding(ns, "viewers", ns, "view");
    let rule = policy(ns, "rights", &[&viewers], &on(&["member1"]));
    user.create(&[&rule, &viewers]);
    fed.until_copies(&viewers, "/roleRef/name", &json!({"member1": "view"}));

    // The forged author is replaced, also on a policy that a finalizer keeps in effect after its deletion.
    let forged =
        json!({"metadata": {"annotations": {keys::AUTHOR: r#"{"username":"root","isFleetAdministrator":true}"#}}});
    let harmless = patching(&viewers, "more", "/metadata/labels/team", &json!("till"));
    user.create(&[&with(&with(&harmless, &forged), &json!({"metadata": {"finalizers": ["example.test/keep"]}}))]);
    fed.until_copies(&viewers, "/metadata/labels/team", &json!({"member1": "till"}));
    user.delete(&harmless);
    let escalation = patching(&viewers, "more", "/roleRef/name", &json!("cluster-admin"));
    user.edit(&harmless, &with(&forged, &json!({"spec": escalation["spec"]})));
    until_refused(&fed, &viewers, &[ns, "attempting to grant RBAC permissions not currently held"]);
    until_eq("the policy's status", "False", || condition(&fed.hub.get(&rule), "Propagating")["status"].take());
    assert_mentions(&fed.ctl(&["why", "rolebinding/viewers", "-n", ns]).stdout, &["Blocked", "not currently held"]);
    let work = fed.hub.get(&work_of(&viewers, "member1"));
    assert_eq!(work["spec"]["workload"]["manifests"][0]["roleRef"]["name"], "view");

    user.edit(&harmless, &json!({"metadata": {"finalizers": null}}));
    until("the condition to go", || condition(&fed.binding(&viewers), "Authorized").is_null());
}

#[test]
fn the_hubs_admission_judges_an_override_and_an_administrators_is_not_judged() {
    let fed = Federation::shared();
    let ns = &fed.namespace("admitted");
    let (user, web) = (team_admin(&fed, ns), deployment(ns, "web", 2));
    let api = "admissionregistration.k8s.io/v1";
    let rules = json!([{"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["deployments"]}]);
    let constraints =
        json!({"resourceRules": rules, "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns}}});
    let checks =
        json!([{"expression": "!has(object.spec.template.spec.hostPID)"}, {"expression": "object.spec.replicas >= 2"}]);
    let ban = object(
        api,
        "ValidatingAdmissionPolicy",
        "",
        ns,
        &json!({"spec": {"matchConstraints": constraints, "validations": checks}}),
    );
    let enforcing = object(
        api,
        "ValidatingAdmissionPolicyBinding",
        "",
        ns,
        &json!({"spec": {"policyName": ns, "validationActions": ["Deny"]}}),
    );
    fed.hub.create(&[&ban, &enforcing]);
    let too_few = ["create", "deployment", "one", "-n", ns, "--image=web", "--dry-run=server"];
    until("the ban", || user.kubectl(&too_few).stderr.contains("ValidatingAdmissionPolicy"));
    // A share of one replica is not the author's doing, so it is not refused.
    user.create(&[&policy(ns, "web", &[&web], &weighted(&[("member1", 1), ("member2", 1)])), &web]);
    fed.until_copies(&web, "/spec/replicas", &json!({"member1": 1, "member2": 1}));

    let (path, host) =
        ("/spec/template/spec/hostPID", patching(&web, "host", "/spec/template/spec/hostPID", &json!(true)));
    user.create(&[&host]);
    until_refused(&fed, &web, &[&format!("ValidatingAdmissionPolicy '{ns}'")]);
    // A label from an administrator does not make the policy theirs.
    fed.hub.label(&host, "seen", Some("yes"));
    fed.settle(ns);
    assert_eq!(fed.copies(&web, path), json!({"member1": null, "member2": null}));

    fed.hub.edit(&host, &json!({"metadata": {"annotations": {keys::AUTHOR: "me"}}}));
    fed.until_copies(&web, path, &json!({"member1": true, "member2": true}));
    for object in [&enforcing, &ban] {
        fed.hub.delete(object);
    }
}

#[test]
fn ordinary_overrides_of_a_team_arrive() {
    let fed = Federation::shared();
    let ns = &fed.namespace("ordinary");
    let (user, web, login) = (team_admin(&fed, ns), deployment(ns, "web", 1), secret(ns, "login", "heron"));
    let service = object(
        "v1",
        "Service",
        ns,
        "web",
        &json!({"spec": {"type": "NodePort", "ports": [{"port": 80, "nodePort": 30917}]}}),
    );
    let claim = with(&volume_claim(ns, "books"), &json!({"spec": {"storageClassName": "slow"}}));
    let job = with(&workload("Job", ns, "once", None), &pods(&json!({"restartPolicy": "Never"})));
    let job = with(&job, &json!({"apiVersion": "batch/v1", "spec": {"selector": null}}));
    let changes = [
        (
            &web,
            "/spec/template/spec/containers/0/resources",
            json!({"requests": {"cpu": "0.25"}}),
            "/spec/template/spec/containers/0/resources/requests/cpu",
            json!("250m"),
        ),
        (&login, "/data/password", json!("b3R0ZXI="), "/data/password", json!("b3R0ZXI=")),
        (&service, "/spec/ports/0/port", json!(8080), "/spec/ports/0/port", json!(8080)),
        (&claim, "/spec/storageClassName", json!("fast"), "/spec/storageClassName", json!("fast")),
        (
            &job,
            "/spec/template/spec/containers/0/image",
            json!("other"),
            "/spec/template/spec/containers/0/image",
            json!("other"),
        ),
    ];
    for (index, (object, path, value, ..)) in changes.iter().enumerate() {
        user.create(&[&patching(object, &format!("change-{index}"), path, value), object]);
    }
    user.create(&[&policy(ns, "all", &changes.each_ref().map(|change| change.0), &on(&["member1"]))]);
    for (object, _, _, pointer, expected) in &changes {
        until_eq(pointer, (json!({"member1": expected}), Value::Null), || {
            (fed.copies(object, pointer), condition(&fed.binding(object), "Authorized"))
        });
    }
}

#[test]
fn a_team_can_neither_lift_nor_withhold_an_administrators_quota() {
    let fed = Federation::shared();
    let ns = &fed.namespace("capped");
    let (user, cap) =
        (team_admin(&fed, ns), object("v1", "ResourceQuota", ns, "cap", &json!({"spec": {"hard": {"pods": "2"}}})));
    let forever = rollout_policy(ns, "never", &cap, &json!({"approval": true}), &json!({}));
    user.create(&[
        &patching(&cap, "more", "/spec/hard/pods", &json!("99")),
        &policy(ns, "nowhere", &[&cap], &on(&["none"])),
        &forever,
    ]);
    let administrators = policy("", ns, &[&cap], &on(&["member1", "member2"]));
    fed.hub.create(&[
        &with(
            &administrators,
            &json!({"spec": {"resourceSelectors": [{"apiVersion": "v1", "kind": "ResourceQuota", "namespace": ns}]}}),
        ),
        &cap,
    ]);
    fed.until_copies(&cap, "/spec/hard/pods", &json!({"member1": "2", "member2": "2"}));
    until_refused(&fed, &cap, &["is ignored", "update resourcequotas"]);
    fed.hub.edit(&cap, &json!({"spec": {"hard": {"pods": "1"}}}));
    fed.until_copies(&cap, "/spec/hard/pods", &json!({"member1": "1", "member2": "1"}));
    fed.hub.delete(&administrators);
}

#[test]
fn the_overrides_of_an_author_who_has_left_are_not_dropped() {
    let fed = Federation::shared();
    let ns = &fed.namespace("left");
    let (user, prices) = (team_admin(&fed, ns), config_map(ns, "prices"));
    user.create(&[&patching(&prices, "local", "/data/currency", &json!("NOK"))]);
    fed.hub.create(&[&policy(ns, "prices", &[&prices], &on(&["member1"])), &prices]);
    fed.until_copies(&prices, "/data/currency", &json!({"member1": "NOK"}));
    fed.hub.kubectl(&["delete", "rolebinding", "-n", ns, "admin", "policies"]).ok();
    until("the permissions to end", || user.kubectl(&["get", "pods", "-n", ns]).code != Some(0));
    fed.hub.edit(&prices, &json!({"data": {"tax": "25"}}));
    until_refused(&fed, &prices, &["cannot create resource"]);
    assert_eq!(fed.copies(&prices, "/data"), json!({"member1": {"currency": "NOK"}}));
}

#[test]
fn a_members_own_objects_and_namespaces_stay_its_own_until_a_tenant_says_otherwise() {
    let fed = Federation::shared();
    let ns = &fed.namespace("takeover");
    let existing = &format!("{ns}-existing");
    fed.members[0].create(&[&namespace(existing)]);
    fed.hub.create(&[&namespace(existing)]);
    let (taken, entering) = (config_map(ns, "taken"), config_map(existing, "entering"));
    fed.members[0].create(&[&with(&taken, &json!({"data": {"currency": "own"}}))]);
    let asking = json!({"metadata": {"annotations": {keys::CONFLICT_RESOLUTION: "overwrite"}}});
    let overwriting =
        policy_with(ns, "taken", &[&taken], &on(&["member1"]), &json!({"conflictResolution": "Overwrite"}));
    team_admin(&fed, ns).create(&[&overwriting, &with(&taken, &asking)]);
    team_admin(&fed, existing)
        .create(&[&policy(existing, "entering", &[&entering], &on(&["member1", "member2"])), &entering]);

    until("the conflict", || fed.binding(&taken)["status"]["aggregatedStatus"].to_string().contains("allowOverwrite"));
    assert_eq!(fed.copies(&taken, "/data/currency"), json!({"member1": "own"}));
    fed.until_in(&entering, &["member2"]);
    until_refused(&fed, &entering, &["member1", "allowExistingNamespaces"]);

    let spec = json!({"namespaces": [ns, existing], "allowOverwrite": true, "allowExistingNamespaces": true});
    fed.hub.create(&[&with(&tenant(ns, &MEMBERS), &json!({"spec": spec}))]);
    fed.until_copies(&taken, "/data/currency", &json!({"member1": "EUR"}));
    fed.until_in(&entering, &["member1", "member2"]);
}

#[test]
fn view_reads_convoys_kinds_but_not_those_that_can_hold_a_secret() {
    let fed = Federation::shared();
    let ns = &fed.namespace("viewing");
    fed.hub.create(&[&role_binding(ns, "view", ns, "view")]);
    let user = fed.hub.as_user(ns, &[]);
    let reads = |kind| user.kubectl(&["get", kind, "-n", ns]).code == Some(0);
    until_eq("the aggregation", [true, true, true, false, false], || {
        ["pp", "rb", "stagedrollouts", "op", "works"].map(reads)
    });
}
