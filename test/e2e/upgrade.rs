//! What an earlier release stored opens under the present code. `hack/upgrade-test.sh --record` wrote the files.

use http::Method;
use rustix::process::Signal;

use convoy_test::objects::*;
use convoy_test::upgrade::{NAMESPACE, Shop};
use convoy_test::*;

/// Creates recorded objects again. An API server gives each a new uid and generation, so references to those follow.
struct Loader {
    uids: Vec<(String, String)>,
}

impl Loader {
    fn load(&mut self, api: &Api, recorded: &Value, with_status: bool) {
        for recorded in recorded.as_array().unwrap() {
            let json = self.uids.iter().fold(recorded.to_string(), |json, (old, new)| json.replace(old, new));
            let mut object = with(&json.parse().unwrap(), &json!({"metadata": {"uid": null, "generation": null}}));
            let mut created = api.try_create(&object).unwrap();
            self.uids.push((text(&recorded["metadata"]["uid"]).into(), text(&created["metadata"]["uid"]).into()));
            let Some(status) = object.get_mut("status").filter(|_| with_status && recorded["kind"] != "Namespace")
            else {
                continue;
            };
            for condition in status.get_mut("conditions").and_then(Value::as_array_mut).into_iter().flatten() {
                if condition["observedGeneration"] == recorded["metadata"]["generation"] {
                    condition["observedGeneration"] = created["metadata"]["generation"].clone();
                }
            }
            created["status"] = status.take();
            api.call(Method::PUT, &(api.path(&created) + "/status"), &created).unwrap();
        }
    }
}

#[test]
fn format_1_opens_with_nothing_replaced_and_its_move_and_its_rollout_go_on() {
    let (fed, shop) = (Federation::exclusive(), Shop::default());
    let recorded: Value = include_str!("../upgrade/format-1.json").parse().unwrap();
    fed.stop("convoy-hub", Signal::TERM);
    // The objects passed admission when they were stored. The hub installs its webhooks again when it starts.
    fed.hub.kubectl(&["delete", "mutatingwebhookconfiguration,validatingwebhookconfiguration", "convoy-hub"]).ok();
    until("the API server to forget them", || {
        let probe = policy("default", "probe", &[&config_map("default", "probe")], &json!({}));
        fed.hub
            .call(Method::POST, &format!("/apis/{POLICY}/namespaces/default/propagationpolicies?dryRun=All"), &probe)
            .is_ok()
    });
    if fed.hub.get(&namespace("convoy-revisions")).is_null() {
        fed.hub.create(&[&namespace("convoy-revisions")]);
    }
    let hub_id = fed.hub.get(&namespace("kube-system"))["metadata"]["uid"].take();
    let mut loader = Loader { uids: vec![(text(&recorded["hubId"]).into(), text(&hub_id).into())] };
    loader.load(&fed.hub, &recorded["hub"], true);
    loader.load(&fed.hub, &recorded["revisions"], false);
    fed.disks(NAMESPACE, &[2], 1);
    for (member, objects) in fed.members.iter().zip(recorded["members"].as_array().unwrap()) {
        loader.load(member, objects, false);
    }
    loader.load(&fed.hub, &recorded["works"], true);
    shop.until_at_rest(&fed);
    let before = shop.identities(&fed);

    fed.up(&[]);
    shop.until_taken_up(&fed, "upgraded");
    assert_eq!(shop.identities(&fed), before);
    assert_mentions(
        &fed.ctl(&["doctor"]).stdout,
        &["propagationpolicies have no recorded author", &format!("{NAMESPACE}/")],
    );
    shop.carry_on(&fed);
}
