//! `convoyctl console`, in a real browser.

pub mod browser;
mod fleet;
mod pages;

use http::Method;

use convoy_test::objects::*;
use convoy_test::*;

use self::browser::*;

const MARKUP: &str = "<img src=x onerror=alert(1)>";

#[test]
fn the_console_follows_a_federation_live_and_is_worked_by_keyboard() {
    let fed = Federation::shared();
    let (ns, browser) = (&fed.namespace("shop"), Browser::start(&fed));
    let (process, link) = console(&fed.hub.kubeconfig, &["-n", ns]);
    browser.open(&link);
    browser.until_shown(&["Nothing is propagated yet", &format!("Namespace {ns}")]);
    assert!(!text(&browser.evaluate("location.href")).contains("token"));
    for (key, parts) in [
        ("3", ["No move is held"; 2]),
        ("4", ["Nothing is rolled out in stages"; 2]),
        ("5", ["No job waits or runs"; 2]),
        ("1", ["member3", "of 16 cores"]),
    ] {
        browser.press(key);
        browser.until_shown(&parts);
    }
    browser.photograph("fleet");

    let [cart, mover, lost, web] =
        [("cart", 6), ("search", 2), ("reports", 1), ("web", 2)].map(|(name, count)| deployment(ns, name, count));
    let moving = policy(ns, "search", &[&mover], &on(&["member2"]));
    fed.hub.create(&[&cart, &mover, &lost, &web, &moving, &stall(&mover, "member3")]);
    fed.hub.create(&[
        &policy(ns, "cart", &[&cart], &weighted(&[("member1", 3), ("member2", 2), ("member3", 1)])),
        &policy(ns, "reports", &[&lost], &on(&["membr1"])),
        &rollout_policy(ns, "careful", &web, &json!({"approval": true}), &json!({})),
        &policy(ns, "web", &[&web], &on(&MEMBERS)),
    ]);
    fed.until_copies(&mover, "/status/readyReplicas", &json!({"member2": 2}));
    fed.until_phase(&web, "Complete", 1);
    fed.hub.edit(&moving, &placed(&on(&["member3"])));
    fed.hub.edit(&web, &image("registry.example/shop/web:2"));
    fed.until_phase(&web, "AwaitingApproval", 2);
    browser.press("2");
    browser.until_shown(&["✓ 3/3", "2/2 held", "0/2 unhealthy", "0/3 clusters are available"]);
    browser.photograph("workloads");
    pages::assert_readable_on_a_phone(&browser, "workloads");
    browser.press("3");
    browser.until_shown(&["member2 (2)", "until its replacement is healthy in member3", "Stalled"]);
    browser.until_shown(&["The held copy is the only one serving", "in member3, container web cannot pull the image"]);
    assert!(!browser.shown().contains("convoyctl release"));
    browser.photograph("moves");
    pages::assert_readable_on_a_phone(&browser, "moves");

    // Both keys arrive before the browser does anything else, as they can on a busy machine.
    browser.evaluate("['2', '/'].forEach((key) => dispatchEvent(new KeyboardEvent('keydown', {key})))");
    browser.press("zzz");
    browser.until_shown(&["No propagated object matches the filter"]);
    browser.press(&format!("{}web", BACKSPACE.repeat(3)));
    browser.until_shown(&["1–1 of 1"]);
    browser.press(DOWN);
    fed.hub.edit(&web, &json!({"spec": {"replicas": 4}}));
    browser.until_shown(&["✓ 4/4"]);
    assert_eq!(browser.focused(), format!("{ns}/web"));
    browser.press(ENTER);
    browser.until_shown(&[
        "1. Policy",
        "scheduled to member1 (4)",
        "at revision 1: applied and healthy",
        "Approve revision 2 for rest",
    ]);
    browser.photograph("workload");
    pages::assert_readable_on_a_phone(&browser, "workload");
    browser.press(ESCAPE);
    browser.until_shown(&["1–1 of 1"]);

    browser.press("4");
    browser.until_shown(&["RolloutPolicy careful", "Approve revision 2 for rest"]);
    browser.photograph("rollouts");
    browser.press(&(TAB.repeat(3) + DOWN));
    assert_eq!(browser.focused(), "Approve revision 2 for rest");
    browser.press(ENTER);
    browser.until_shown(&["stage rest is approved for revision 2", "Revision 2 is rolled out"]);

    let huge = crate::jobs::job(ns, "huge", 1, &json!({"cpu": "64"}));
    fed.hub.create(&[&policy(ns, "huge", &[&huge], &crate::scheduling::dynamic(&MEMBERS)), &huge]);
    browser.press("5");
    browser.until_shown(&["No. 1", "64 cpu", "It waits in the job queue, limited by cpu"]);
    browser.photograph("queue");

    // The member's refusal quotes the value.
    let marked = json!({"plaintext": [{"path": "/spec/template/spec/containers/0/name", "operator": "replace", "value": MARKUP}]});
    fed.hub.create(&[&override_policy(ns, "markup", &cart, &json!({"clusterNames": ["member1"]}), &marked)]);
    browser.open(&format!(
        "{}#/workload?group=apps&kind=Deployment&namespace={ns}&name=cart",
        link.split('#').next().unwrap()
    ));
    browser.until_shown(&["it was not applied", MARKUP]);
    assert_eq!(browser.evaluate("document.querySelectorAll('main img').length"), 0);
    fed.hub.delete(&cart);
    browser.until_shown(&["was not found on the hub"]);

    drop(process);
    browser.until_shown(&["The console has stopped"]);
    fed.hub.delete(&namespace(ns));
}

#[test]
fn a_release_has_a_page_with_its_waves_and_its_history() {
    let fed = &*Federation::shared();
    let (shop, browser) = (crate::releases::Shop::new(fed, "page", &json!({}), &json!({})), Browser::start(fed));
    fed.hub.create(&[&shop.migration("fake/migrate")]);
    let (_process, link) = console(&fed.hub.kubeconfig, &["-n", &shop.ns]);
    browser.open(&link);
    browser.until_shown(&[&format!("Namespace {}", shop.ns)]);
    browser.press("4");
    browser.until_shown(&["member1, revision 1, wave -1", "it has not completed"]);
    browser.press(&format!("{DOWN}{ENTER}"));
    browser.until_shown(&[&format!("Release {}/shop", shop.ns), "Approvals", "added Job migrate"]);
    browser.photograph("release");
    fed.hub.delete(&namespace(&shop.ns));
}

#[test]
fn a_user_sees_only_what_their_rights_allow() {
    let fed = Federation::shared();
    let (ns, browser) = (&fed.namespace("guest"), Browser::start(&fed));
    let web = deployment(ns, "web", 2);
    let careful = rollout_policy(ns, "careful", &web, &json!({"approval": true}), &json!({}));
    fed.hub.create(&[&careful, &policy(ns, "web", &[&web], &on(&MEMBERS)), &web]);
    fed.until_phase(&web, "Complete", 1);
    let file = fed.hub.login(ns, "guest");
    let (_process, link) = console(file.path(), &[]);
    browser.open(&format!("{}#/rollouts", link.split('#').next().unwrap()));
    browser.until_shown(&["does not have the token of this run"]);
    browser.open(&link);
    until_eq("the destination", "#/rollouts", || browser.evaluate("location.hash"));
    browser.until_shown(&["guest", "cannot list", "start the console with --namespace"]);
    browser.photograph("forbidden");

    fed.hub
        .kubectl(&[
            "create",
            "role",
            "look",
            "-n",
            ns,
            "--verb=get,list,watch",
            "--resource=resourcebindings,stagedrollouts",
        ])
        .ok();
    fed.hub
        .kubectl(&["create", "rolebinding", "look", "-n", ns, "--role=look", &format!("--serviceaccount={ns}:guest")])
        .ok();
    fed.hub.edit(&web, &image("registry.example/shop/web:3"));
    let (_process, link) = console(file.path(), &["-n", ns]);
    browser.open(&link);
    browser.until_shown(&[&format!("{ns}/web")]);
    browser.press("4");
    browser.until_shown(&["Approve revision 2 for rest"]);
    browser.press(&(DOWN.repeat(2) + ENTER));
    browser.until_shown(&["Not approved", "cannot update"]);
}

#[test]
fn the_console_answers_only_with_its_token_and_a_page_at_a_time() {
    let fed = Federation::shared();
    let ns = &fed.namespace("pages");
    let maps: Vec<_> = (0..53).map(|number| config_map(ns, &format!("map-{number:02}"))).collect();
    fed.hub.create(&Vec::from_iter(&maps));
    fed.hub.create(&[&policy(ns, "all", &[&json!({"apiVersion": "v1", "kind": "ConfigMap"})], &on(&["nowhere"]))]);
    let (_process, link) = console(&fed.hub.kubeconfig, &[]);
    let (address, token) = link.split_once("/#token=").unwrap();
    let (server, path) =
        (fed.hub.at(address), format!("/api/view?list=workloads&filter={ns}/+MAP-&troubled=true&page=7"));
    let code = |server: &Api, method, path: &str, headers: &[_]| {
        server.send(method, path, &json!({}), headers).unwrap_err().code()
    };
    assert_eq!(code(&server, Method::GET, &path, &[]), Some(401));
    assert_eq!(code(&server.with_token("wrong"), Method::POST, "/api/approve", &[]), Some(401));
    assert_eq!(code(&server.with_token(token), Method::GET, &path, &[("host", "site.example")]), Some(403));

    until_eq("the last page", json!([53, 1, "map-50", "map-52", null]), || {
        let view = server.with_token(token).call(Method::GET, &path, &Value::Null).unwrap();
        let name = |row: usize| &view["rows"][row]["id"]["name"];
        json!([view["paging"]["matched"], view["paging"]["page"], name(0), name(2), name(3)])
    });
    pages::the_place_in_a_list_is_kept(&Browser::start(&fed), &link, ns);
    fed.hub.delete(&namespace(ns));
}
