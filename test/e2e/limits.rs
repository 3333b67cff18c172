//! Objects that the hub's API server stores and Convoy cannot carry.

use http::Method;

use convoy_test::objects::*;
use convoy_test::*;

#[test]
fn an_object_too_large_for_a_work_is_named_and_its_last_copy_stays() {
    let fed = Federation::shared();
    let ns = &fed.namespace("large");
    let prices = config_map(ns, "prices");
    fed.hub.create(&[&policy(ns, "one", &[&prices], &on(&["member1"])), &prices]);
    fed.until_in(&prices, &["member1"]);

    // JSON doubles each quote.
    fed.hub.edit(&prices, &json!({"data": {"currency": "NOK", "filler": "\"".repeat(800_000)}}));
    let problem = || text(&fed.binding(&prices)["status"]["aggregatedStatus"][0]["appliedMessage"]).to_owned();
    until("the reason", || problem().contains("a Work holds 1500000; split it"));
    assert_eq!(condition(&fed.binding(&prices), "FullyApplied")["status"], "False");
    assert_eq!(fed.copies(&prices, "/data/currency"), json!({"member1": "EUR"}));

    fed.hub.edit(&prices, &json!({"data": {"filler": "\"".repeat(700_000)}}));
    fed.until_copies(&prices, "/data/currency", &json!({"member1": "NOK"}));
    until_eq("its status", "True", || condition(&fed.binding(&prices), "FullyApplied")["status"].clone());
    fed.hub.delete(&prices);
    fed.until_in(&prices, &[]);
}

#[test]
fn an_object_nested_too_deeply_is_named_and_stalls_no_other() {
    let fed = Federation::shared();
    let ns = &fed.namespace("deep");
    let (group, version) = (format!("{ns}.example.test"), format!("{ns}.example.test/v1"));
    for api in &[&fed.hub, &fed.members[0]] {
        api.create(&[&custom_kind(&group, "Coupon")]);
    }
    let [deep, other] = ["deep", "other"].map(|name| object(&version, "Coupon", ns, name, &json!({"spec": 1})));
    fed.hub.create(&[&policy(ns, "one", &[&deep, &other], &on(&["member1"])), &deep, &other]);
    let spec_of = |coupon| fed.members[0].get(coupon)["spec"].clone();
    until_eq("the copy", 1, || spec_of(&deep));

    let nested = (0..200).fold(json!(2), |inner, _| json!([inner]));
    fed.hub.send(Method::PATCH, &fed.hub.path(&deep), &json!({"spec": nested}), &[]).unwrap();
    fed.hub.edit(&other, &json!({"spec": 2}));
    until_eq("the other's edit", 2, || spec_of(&other));
    until("the event", || {
        let is_about_depth = |event: &Value| text(&event["message"]).contains("more than 127 levels deep; flatten it");
        fed.hub.list("v1", "Event", ns).iter().any(|it| it["involvedObject"]["name"] == "deep" && is_about_depth(it))
    });
    assert_eq!(spec_of(&deep), 1);

    fed.hub.edit(&deep, &json!({"spec": 3}));
    until_eq("the repaired object", 3, || spec_of(&deep));
}
