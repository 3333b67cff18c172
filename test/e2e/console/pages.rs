//! What the console's pages say, and how they behave under a mouse and on a phone.

use convoy_test::objects::*;
use convoy_test::*;

use super::browser::*;

/// Nothing lies off the screen, no word is cut, and the tabs are one line.
#[track_caller]
pub fn assert_readable_on_a_phone(browser: &Browser, name: &str) {
    browser.resize(390, 800);
    let faults = browser.evaluate(
        r"(() => {
            const faults = document.querySelector('header').offsetHeight > 64 ? ['the tabs'] : [];
            const texts = document.createTreeWalker(document.querySelector('main'), NodeFilter.SHOW_TEXT);
            while (texts.nextNode()) {
                const node = texts.currentNode;
                for (const word of node.parentElement.closest('pre') ? [] : node.data.matchAll(/\w{2,24}/g)) {
                    const range = new Range();
                    range.setStart(node, word.index);
                    range.setEnd(node, word.index + word[0].length);
                    const lines = [...range.getClientRects()];
                    if (lines.length > 1 || lines.some((it) => it.right > 390)) faults.push(word[0]);
                }
            }
            return document.documentElement.scrollWidth > 390 ? ['the page', ...faults] : faults;
        })()",
    );
    browser.photograph(&format!("{name}-narrow"));
    assert_eq!(faults, json!([]), "{name}");
    browser.resize(1280, 720);
}

#[test]
fn a_second_click_approves_nothing_else() {
    let fed = Federation::shared();
    let (ns, browser) = (&fed.namespace("approvals"), Browser::start(&fed));
    let apps = ["app-a", "app-b", "app-c"].map(|name| deployment(ns, name, 1));
    let all = json!({"apiVersion": "apps/v1", "kind": "Deployment"});
    fed.hub.create(&[&rollout_policy(ns, "careful", &all, &json!({"approval": true}), &json!({}))]);
    fed.hub.create(&[&policy(ns, "all", &[&all], &on(&["member1", "member2"])), &apps[0], &apps[1], &apps[2]]);
    for app in &apps {
        fed.until_phase(app, "Complete", 1);
        fed.hub.edit(app, &image("registry.example/shop/web:2"));
    }
    for app in &apps {
        fed.until_phase(app, "AwaitingApproval", 2);
    }
    let (_process, link) = console(&fed.hub.kubeconfig, &["-n", ns]);
    browser.open(&link);
    browser.open(&format!("{}#/rollouts?troubled=true", link.split('#').next().unwrap()));
    let buttons = || browser.evaluate("[...document.querySelectorAll('button')].map((it) => it.ariaDisabled)");
    until_eq("the buttons", json!(["false", "false", "false"]), buttons);
    let point = browser.locate("button");
    // A click on a button that has just appeared beside others is refused, and is then repeated.
    until("the approval", || {
        browser.click(&point);
        buttons()[0] == "true"
    });
    until("the rollout to end under the pointer", || {
        browser.click(&point);
        browser.shown().contains("Revision 2 is rolled out")
    });
    browser.click(&point);
    browser.photograph("approved");
    assert_eq!(buttons(), json!(["true", "false", "false"]));
    assert_mentions(
        text(&browser.evaluate("document.querySelector('.action').innerText")),
        &["stage rest is approved"],
    );

    // Another user's approval takes a row away, and so moves the next button to where this user was about to click.
    let aimed = browser.locate("section.card:nth-of-type(2) button");
    browser.evaluate("(performance.now = () => 1e9, null)");
    fed.ctl(&["rollout", "approve", "deploy/app-b", "-n", ns]).ok();
    until_eq("the buttons", json!(["true", "false"]), buttons);
    browser.click(&aimed);
    browser.until_shown(&["this button had just moved"]);
    fed.settle(ns);
    assert!(fed.hub.get(&rollout_of(&apps[2]))["spec"]["approved"]["stages"].is_null());

    fed.hub.edit(&apps[0], &image("registry.example/shop/web:3"));
    browser.until_shown(&["Approve revision 3"]);
    assert!(!browser.shown().contains("is approved"));
    fed.hub.delete(&namespace(ns));
}

#[test]
fn every_object_is_shown_as_what_it_is() {
    let fed = Federation::shared();
    let (ns, browser) = (&fed.namespace("states"), Browser::start(&fed));
    let [risky, stillborn, idle, lonely] =
        [("risky", 1), ("stillborn", 1), ("idle", 0), ("lonely", 1)].map(|(name, count)| deployment(ns, name, count));
    let (stillborn, prices) = (with(&stillborn, &image("fake/web")), config_map(ns, "prices"));
    let hasty = json!({"progressDeadlineSeconds": 5, "onFailure": "Rollback"});
    for it in [&risky, &stillborn] {
        fed.hub.create(&[&rollout_policy(ns, text(&it["metadata"]["name"]), it, &json!({}), &hasty)]);
    }
    let sent = [&risky, &stillborn, &idle, &prices];
    fed.hub.create(&[&policy_with(ns, "all", &sent, &on(&["member1"]), &json!({"onDrift": "Report"})), &lonely]);
    fed.hub.create(&sent);
    until_eq("the workload", 1, || fed.ready_in_all(&risky));
    fed.until_phase(&risky, "Complete", 1);
    fed.hub.edit(&risky, &image("fake/web:2"));
    fed.until_in(&prices, &["member1"]);
    fed.members[0].edit(&prices, &json!({"data": {"currency": "CHF"}}));
    fed.hub.create(&[&tenant(ns, &["member1"])]);

    let (_process, link) = console(&fed.hub.kubeconfig, &["-n", ns]);
    let base = link.split('#').next().unwrap();
    browser.open(&link);
    browser.until_shown(&["✕ Rolled back", "1/1 earlier revision", "0 of 0"]);
    browser.photograph("states");
    browser.press("4");
    browser.until_shown(&["Never started", "runs in none"]);
    assert!(!browser.shown().contains("Complete"));
    browser.press("8");
    browser.until_shown(&[&format!("Group {ns}"), "member1"]);
    browser.press("6");
    browser.until_shown(&["Changed in member1"]);

    let address = text(&browser.evaluate("document.querySelector('tbody a').href")).to_owned();
    browser.new_tab();
    browser.open(&address);
    browser.until_shown(&["+  currency: CHF", "History", "entered member1", "gets a copy"]);
    assert!(!browser.shown().contains("Replicas"));
    browser.photograph("drifted");
    let page =
        |namespace: &str, name: &str| format!("workload?group=apps&kind=Deployment&namespace={namespace}&name={name}");
    for (path, parts) in [
        (page(ns, "idle"), ["0 of 0", "It is scaled to zero"]),
        (page(ns, "risky"), ["✕ Rolled back", "rollout history"]),
        (page(ns, "stillborn"), ["cannot pull the image fake/web", "Never started"]),
        (page("default", "web"), ["is outside this console", ns]),
        ("workload?kind=".to_owned(), ["No such page", "names no page of the console"]),
        ("fleet?page=last".to_owned(), ["Fleet", "names no page of the console"]),
        ("workloads?filter=lonely".to_owned(), ["no policy selects it", "kind: PropagationPolicy"]),
    ] {
        browser.open(&format!("{base}#/{path}"));
        browser.until_shown(&parts);
    }
    browser.photograph("unbound");
    let command = browser.evaluate("document.querySelector('pre').textContent");
    run(shell(text(&command)).env("KUBECONFIG", &fed.hub.kubeconfig)).ok();
    until("the row", || browser.shown().contains("✓ 1/1") && !browser.shown().contains("no policy"));
    fed.hub.delete(&tenant(ns, &[]));
    fed.hub.delete(&namespace(ns));
}

/// The namespace has more than a page of objects.
pub fn the_place_in_a_list_is_kept(browser: &Browser, link: &str, ns: &str) {
    let (top, address) = (|| browser.evaluate("Math.round(scrollY)"), format!("#/workloads?filter={ns}/"));
    browser.open(link);
    browser.open(&format!("{}{address}", link.split('#').next().unwrap()));
    browser.until_shown(&["1–50 of 53"]);
    let point = browser.locate("tbody tr:nth-child(40) a");
    let before = top();
    assert_ne!(before, 0);
    browser.click(&point);
    browser.until_shown(&["1. Policy"]);
    browser.evaluate("history.back()");
    browser.until_shown(&["1–50 of 53"]);
    assert_eq!((top(), browser.focused()), (before, json!(format!("{ns}/map-39"))));
    browser.click(&browser.locate("[data-key=Next]"));
    browser.until_shown(&["51–53 of 53"]);
    assert_eq!((top(), browser.focused()), (json!(0), json!(format!("{ns}/map-50"))));
    browser.press(ENTER);
    browser.until_shown(&["1. Policy"]);
    browser.click(&browser.locate("#back"));
    browser.until_shown(&["51–53 of 53"]);
}
