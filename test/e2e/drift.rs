//! Drift that is reported and left, and `convoyctl diff`.

use convoy_test::objects::*;
use convoy_test::*;

#[test]
fn drift_is_shown_and_left_until_the_template_changes_or_the_policy_asks_for_repair() {
    let fed = Federation::shared();
    let (ns, member) = (&fed.namespace("drift"), &fed.members[0]);
    let web = with(&deployment(ns, "web", 2), &pods(&json!({"imagePullSecrets": [{"name": "login"}]})));
    let login = object("v1", "Secret", ns, "login", &json!({"data": {"word": "b25l"}}));
    let watchful = policy_with(
        ns,
        "web",
        &[&web],
        &on(&["member1", "member2"]),
        &json!({"onDrift": "Report", "propagateDeps": true}),
    );
    fed.hub.create(&[&watchful, &login, &web]);
    for it in [&web, &login] {
        fed.until_in(it, &["member1", "member2"]);
    }
    let diff = || fed.ctl(&["diff", "-n", ns]);
    let until_drifted = |object: &Value, status: Value| {
        until_eq("the condition", status, || condition(&fed.binding(object), "Drifted")["status"].clone());
    };
    assert_eq!(diff().ok(), "Nothing has drifted.\n");

    member.edit(&web, &json!({"spec": {"replicas": 5}}));
    member.edit(&login, &json!({"data": {"word": "aHVudGVyMg=="}}));
    fed.members[1].delete(&login);
    until_drifted(&web, json!("True"));
    until("all three to be reported", || diff().stdout.matches("--- hub: ").count() == 3);
    let shown = diff();
    let of_web = fed.ctl(&["diff", "deploy/web", "-n", ns]).stdout;
    assert_eq!(
        of_web.lines().filter(|line| line.starts_with(['+', '-'])).skip(2).collect::<Vec<_>>(),
        ["-  replicas: 2", "+  replicas: 5"]
    );
    assert_mentions(
        &shown.stdout,
        &[&format!("+++ member1: Deployment {ns}/web"), "+  word: (hidden, after)", "+++ /dev/null"],
    );
    assert!(shown.code == Some(1) && !["b25l", "aHVudGVyMg"].iter().any(|it| shown.stdout.contains(it)), "{shown:#?}");
    assert_mentions(&fed.ctl(&["why", "deploy/web", "-n", ns]).stdout, &["changed in the member"]);
    fed.hub.until_event(&web, &["Drifted", "member1"]);
    fed.settle(ns);
    assert_eq!(fed.copies(&web, "/spec/replicas"), json!({"member1": 5, "member2": 2}));
    assert_eq!(fed.copies(&login, "/data/word"), json!({"member1": "aHVudGVyMg=="}));

    member.edit(&web, &json!({"spec": {"replicas": 2}}));
    until_drifted(&web, Value::Null);
    member.edit(&web, &json!({"spec": {"replicas": 4}}));
    until_drifted(&web, json!("True"));
    fed.hub.edit(&web, &image("registry.example/shop/web:2"));
    fed.until_copies(&web, "/spec/replicas", &json!({"member1": 2, "member2": 2}));

    fed.hub.edit(&watchful, &json!({"spec": {"onDrift": "Repair"}}));
    fed.until_copies(&login, "/data/word", &json!({"member1": "b25l", "member2": "b25l"}));
    assert_mentions(&diff().stderr, &["no policy here has onDrift: Report"]);
    assert_eq!(fed.ctl(&["diff", "deploy/missing", "-n", ns]).code, Some(2));
}
