//! What is under way in a federation while it is upgraded: a held move, a waiting rollout, and a database.
//!
//! `hack/upgrade-test.sh` has an older build make it. The end-to-end test loads what that build stored.

use serde_json::{Value, json};

use crate::objects::{
    POLICY, ROLLOUT, binding_of, config_map, database, deployment, image, namespace, on, placed, pods, policy,
    policy_with, rollout_policy, stall, volume_claim, weighted, with, work_of,
};
use crate::{Federation, MEMBERS, text, until_eq};

pub const NAMESPACE: &str = "upgraded";
const NEXT_IMAGE: &str = "registry.example/shop/web:2";
const READY: &str = "/status/readyReplicas";

pub struct Shop {
    prices: Value,
    divided: Value,
    moving: Value,
    staged: Value,
    pub database: Value,
    pub books: Value,
}

impl Default for Shop {
    fn default() -> Self {
        let volumes = pods(&json!({"volumes": [{"name": "prices", "configMap": {"name": "prices"}}]}));
        Self {
            prices: config_map(NAMESPACE, "prices"),
            divided: with(&deployment(NAMESPACE, "divided", 3), &volumes),
            moving: deployment(NAMESPACE, "moving", 2),
            staged: deployment(NAMESPACE, "staged", 1),
            database: database(NAMESPACE, "db", 1),
            books: volume_claim(NAMESPACE, "books-db-0"),
        }
    }
}

impl Shop {
    pub fn open(&self, fed: &Federation) {
        let Self { prices, divided, moving, staged, database, .. } = self;
        let (ns, shares) = (NAMESPACE, weighted(&[("member1", 2), ("member3", 1)]));
        let to_move = policy(ns, "moving", &[moving], &on(&["member1"]));
        fed.disks(ns, &[2], 1);
        fed.hub.create(&[
            &namespace(ns),
            &policy_with(ns, "divided", &[divided], &shares, &json!({"propagateDeps": true})),
            &stall(moving, "member3"),
            &to_move,
            &rollout_policy(ns, "staged", staged, &json!({"approval": true}), &json!({})),
            &policy(ns, "staged", &[staged], &on(&MEMBERS)),
            &policy(ns, "db", &[database], &on(&["member3"])),
        ]);
        fed.hub.create(&[prices, divided, moving, staged, database]);
        until_eq("the workload to move", 2, || fed.hub.get(moving)["status"]["readyReplicas"].take());
        fed.hub.edit(&to_move, &placed(&on(&["member3"])));
        fed.until_phase(staged, "Complete", 1);
        fed.until_copies(staged, READY, &json!({"member1": 1, "member2": 1, "member3": 1}));
        fed.hub.edit(staged, &image(NEXT_IMAGE));
        self.until_at_rest(fed);
    }

    /// Needs no hub to be running.
    pub fn until_at_rest(&self, fed: &Federation) {
        fed.until_phase(&self.staged, "AwaitingApproval", 2);
        fed.until_held(&self.moving, &json!({"member1": "ReplacementNotReady"}));
        fed.until_copies(&self.divided, READY, &json!({"member1": 2, "member3": 1}));
        fed.until_copies(&self.moving, READY, &json!({"member1": 2, "member3": null}));
        fed.until_copies(&self.staged, READY, &json!({"member1": 1, "member2": 1, "member3": 1}));
        fed.until_copies(&self.database, READY, &json!({"member3": 1}));
        until_eq("the pods", [5, 1, 5], || fed.members.each_ref().map(|it| it.list("v1", "Pod", NAMESPACE).len()));
    }

    /// The uid of everything that an upgrade must not replace, and the spec of what it must not change.
    pub fn identities(&self, fed: &Federation) -> Value {
        let pods = fed.members.iter().flat_map(|member| member.list("v1", "Pod", NAMESPACE));
        let pods: Value =
            pods.map(|pod| (text(&pod["metadata"]["uid"]).to_owned(), pod["metadata"]["name"].clone())).collect();
        let objects =
            [&self.prices, &self.divided, &self.moving, &self.staged, &self.database, &self.books].map(|object| {
                let on_hub = MEMBERS.map(|member| work_of(object, member)).into_iter().chain([binding_of(object)]);
                let on_hub: Vec<_> = on_hub.map(|stored| fed.hub.get(&stored)["metadata"]["uid"].clone()).collect();
                json!([fed.uids(object), fed.copies(object, "/spec"), on_hub])
            });
        json!([pods, objects, fed.uids(&namespace(NAMESPACE))])
    }

    /// Returns once the present hub has reconciled every template, and every member has answered.
    pub fn until_taken_up(&self, fed: &Federation, mark: &str) {
        // Keys under convoy.dev/ are not staged, so this starts no rollout. A held copy takes no edit at all.
        let pointer = "/metadata/annotations/convoy.dev~1test-mark";
        for template in [&self.prices, &self.divided, &self.moving, &self.staged, &self.database] {
            fed.hub.edit(template, &json!({"metadata": {"annotations": {"convoy.dev/test-mark": mark}}}));
            until_eq("the mark", mark, || fed.copies(template, pointer)["member3"].clone());
        }
        fed.settle(NAMESPACE);
        self.until_at_rest(fed);
    }

    /// The move and the rollout go on from where they stood, and the database has gained its protection.
    pub fn carry_on(&self, fed: &Federation) {
        fed.hub.delete(&stall(&self.moving, "member3"));
        fed.until_copies(&self.moving, READY, &json!({"member3": 2}));
        fed.ctl(&["rollout", "approve", "deploy/staged", "-n", NAMESPACE]).ok();
        fed.until_phase(&self.staged, "Complete", 2);
        let images = fed.copies(&self.staged, "/spec/template/spec/containers/0/image");
        assert_eq!(images, json!({"member1": NEXT_IMAGE, "member2": NEXT_IMAGE, "member3": NEXT_IMAGE}));
        fed.hub.edit(&policy(NAMESPACE, "db", &[], &json!({})), &placed(&on(&["member2"])));
        fed.until_held(&self.database, &json!({"member3": "BoundClaims"}));
    }
}

/// All that Convoy has stored for the shop, in an order in which it can be created again.
pub fn record(fed: &Federation) -> Value {
    const APPS: [(&str, &str); 3] = [("v1", "ConfigMap"), ("apps/v1", "Deployment"), ("apps/v1", "StatefulSet")];
    let read = |api: &crate::Api, (api_version, kind): (&str, &str), within: &str| {
        let volatile = json!({"managedFields": null, "resourceVersion": null, "creationTimestamp": null});
        let mut objects = api.list(api_version, kind, within);
        objects.retain(|it| it.to_string().contains(NAMESPACE) && it["metadata"]["name"] != "kube-root-ca.crt");
        let typed = json!({"apiVersion": api_version, "kind": kind, "metadata": volatile});
        objects.iter().map(|object| with(object, &typed)).collect::<Vec<_>>()
    };
    let of_hub = [(POLICY, "PropagationPolicy"), (POLICY, "OverridePolicy"), (ROLLOUT, "RolloutPolicy")].into_iter();
    let of_hub =
        of_hub.chain(APPS).chain([("work.karmada.io/v1alpha2", "ResourceBinding"), (ROLLOUT, "StagedRollout")]);
    let in_namespace = |api, kinds: Vec<_>| {
        let contents = kinds.into_iter().flat_map(|kind| read(api, kind, NAMESPACE));
        read(api, ("v1", "Namespace"), "").into_iter().chain(contents).collect::<Vec<_>>()
    };
    json!({
        "hubId": fed.hub.get(&namespace("kube-system"))["metadata"]["uid"],
        "hub": in_namespace(&fed.hub, of_hub.collect()),
        "revisions": read(&fed.hub, ("v1", "Secret"), "convoy-revisions"),
        "members": fed.members.each_ref().map(|member| in_namespace(member, APPS.into())),
        "works": read(&fed.hub, ("work.karmada.io/v1alpha1", "Work"), ""),
    })
}
