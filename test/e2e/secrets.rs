//! Where a Secret's values, and hashes of them, must not show.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use convoy_api::keys;

use convoy_test::objects::*;
use convoy_test::*;

fn shows(value: &str, place: &impl ToString) -> bool {
    [value, &BASE64_STANDARD.encode(value)].iter().any(|form| place.to_string().contains(form))
}

#[test]
fn a_value_is_only_in_the_member_that_is_meant_to_have_it() {
    let fed = Federation::shared();
    let ns = &fed.namespace("secrets");
    let (home, abroad) = ("heron-at-home", "otter-abroad");
    let login = secret(ns, "login", home);
    let replacing = json!({"plaintext": [{"operator": "replace", "path": "/data/password", "value": BASE64_STANDARD.encode(abroad)}]});
    let rule = policy(ns, "both", &[&login], &on(&["member1", "member2"]));
    let [secret_file, policy_file] = [("secret", &login), ("policy", &rule)].map(|(name, object)| {
        let file = fed.dir.join(format!("{ns}-{name}.json"));
        std::fs::write(&file, object.to_string()).unwrap();
        file.to_str().unwrap().to_owned()
    });
    fed.hub.create(&[&override_policy(ns, "own", &login, &json!({"clusterNames": ["member2"]}), &replacing)]);
    fed.hub.kubectl(&["apply", "-f", &secret_file, "-f", &policy_file]).ok();
    fed.until_in(&login, &["member1", "member2"]);

    let (copy, work) = (fed.members[1].get(&login), fed.hub.get(&work_of(&login, "member2")));
    assert!(shows(abroad, &copy) && !shows(home, &copy) && !shows(home, &work), "{copy}");
    assert_eq!(work["metadata"]["annotations"][keys::APPLIED_OVERRIDES], r#"[{"policyName":"own"}]"#);
    let plan = |flags: &[&str]| fed.ctl(&[&["plan", "-o", "json", "-f", &policy_file], flags].concat()).ok();
    for value in [home, abroad] {
        assert!(!shows(value, &work["metadata"]) && !shows(value, &fed.binding(&login)) && !shows(value, &plan(&[])));
        assert!(shows(value, &plan(&["--show-secrets"])));
    }
}

#[test]
fn equal_secrets_have_different_marks_and_a_lazy_policy_still_waits_for_an_edit() {
    let fed = Federation::shared();
    let lazy = json!({"activationPreference": "Lazy"});
    let [(first, first_marks), (_, second_marks)] = ["guess", "truth"].map(|purpose| {
        let ns = &fed.namespace(purpose);
        let login = secret(ns, "login", "heron");
        let staged = rollout_policy(ns, "staged", &login, &json!({}), &json!({}));
        fed.hub.create(&[&staged, &policy_with(ns, "first", &[&login], &on(&["member1"]), &lazy), &login]);
        let revision = || fed.hub.get(&work_of(&login, "member1"))["metadata"]["annotations"][keys::REVISION].take();
        until("the revision", || revision().is_string());
        let marks = [revision(), fed.binding(&login)["metadata"]["annotations"][keys::TEMPLATE_HASH].take()];
        (login, marks)
    });
    assert!(first_marks.iter().zip(&second_marks).all(|(one, other)| one != other), "{first_marks:?}");

    let ns = text(&first["metadata"]["namespace"]);
    let preempting = with(&lazy, &json!({"priority": 9, "preemption": "Always"}));
    fed.hub.create(&[&policy_with(ns, "second", &[&first], &on(&["member2"]), &preempting)]);
    until_eq("the claim", "second", || fed.binding(&first)["metadata"]["annotations"][keys::POLICY_NAME].take());
    fed.settle(ns);
    fed.until_in(&first, &["member1"]);
    fed.hub.edit(&first, &json!({"stringData": {"password": "otter"}}));
    fed.until_in(&first, &["member2"]);
}
