use std::time::Duration;

use convoy_api::{BoundClaims, CopyStep, CopyTask, TemplateId, keys};
use convoy_storage::ClaimSources;
use serde_json::{Value, json};

use crate::claims::{self, Disposal, Need, Reach};
use crate::helper::Helper;
use crate::pairs::{Group, groups};
use crate::rsync::{self, Output};

fn set(start: i64, shared: &str, size: &str) -> Value {
    let own = json!({"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": "zone"});
    let other = json!({"labelSelector": {"matchLabels": {"app": "noisy"}}, "topologyKey": "zone"});
    let pod = json!({
        "containers": [{"name": "db"}], "securityContext": {"runAsUser": 70, "fsGroup": 71},
        "volumes": [{"name": "files", "persistentVolumeClaim": {"claimName": shared}}],
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [own, other]}},
    });
    let claim = |name| json!({"metadata": {"name": name}, "spec": {"dataSource": {}, "resources": {"requests": {"storage": size}}}});
    let spec = json!({
        "replicas": 2, "ordinals": {"start": start}, "selector": {"matchLabels": {"app": "db"}},
        "template": {"metadata": {"labels": {"app": "db"}}, "spec": pod}, "volumeClaimTemplates": [claim("rows"), claim("log")],
    });
    json!({"apiVersion": "apps/v1", "metadata": {"namespace": "shop", "name": "db"}, "spec": spec})
}

fn bound(name: &str) -> Value {
    json!({"metadata": {"name": name}, "spec": {"volumeName": "disk", "accessModes": ["ReadWriteOnce"]}, "status": {"phase": "Bound"}})
}

fn groups_for(manifest: Value) -> Result<Vec<Group>, String> {
    let claims = ClaimSources::of(&set(0, "files", "1Gi")).carried(&BoundClaims::default()).unwrap();
    let task = CopyTask { id: "m".into(), step: CopyStep::Prepare, from: "a".into(), to: "b".into(), claims, manifest };
    let mut stored = ["files", "rows-db-0", "log-db-0", "rows-db-1", "rows-db-2", "other"].map(bound).to_vec();
    stored.push(json!({"metadata": {"name": "log-db-1"}}));
    groups(&task, &stored)
}

#[test]
fn bound_claims_are_paired_by_replica_under_the_names_that_the_destination_gives_them() {
    let names = |group: &Group| json!(group.pairs.iter().map(|it| [it.source_name(), &it.name]).collect::<Vec<_>>());
    let found = groups_for(set(5, "renamed", "1Gi")).unwrap().iter().map(names).collect::<Value>();
    let replicas = [json!([["rows-db-0", "rows-db-5"], ["log-db-0", "log-db-5"]]), json!([["rows-db-1", "rows-db-6"]])];
    assert_eq!(found, json!([[["files", "renamed"]], replicas[0], replicas[1]]));
    let mut without = set(0, "files", "1Gi");
    without["spec"]["volumeClaimTemplates"].as_array_mut().unwrap().pop();
    assert!(groups_for(without).unwrap_err().contains("would not mount claim log-db-0"));
}

#[test]
fn only_a_claim_that_is_marked_as_a_partial_copy_is_written_replaced_or_discarded() {
    let [pair, larger] = ["1Gi", "2Gi"].map(|size| groups_for(set(0, "files", size)).unwrap()[1].pairs[0].clone());
    let Need::Create(mut claim) = claims::need(&pair, None, "m") else { panic!() };
    assert_eq!([&claim["metadata"]["labels"], &claim["spec"]["dataSource"]], [&json!({"app": "db"}), &Value::Null]);
    let standing = |claim: &Value| {
        (claims::need(&pair, Some(claim), "m"), claims::need(&larger, Some(claim), "m"), claims::disposal(claim, "m"))
    };
    assert_eq!(standing(&claim), (Need::Check, Need::Replace, Some(Disposal::Delete)));
    // Its volume may have someone's data.
    (claim["spec"]["volumeName"], claim["status"]["phase"]) = ("disk".into(), "Bound".into());
    assert_eq!(standing(&claim), (Need::Check, Need::Check, None));
    claim["metadata"]["labels"][keys::PARTIAL_COPY] = "m".into();
    assert_eq!(standing(&claim), (Need::Nothing, Need::Replace, Some(Disposal::Delete)));
    claim["metadata"]["annotations"] = json!({});
    assert_eq!(standing(&claim), (Need::Nothing, Need::Nothing, Some(Disposal::Empty)));
    assert_eq!(claims::disposal(&claim, "another"), None);
    claim["metadata"] = json!({"annotations": {keys::COPIED_BY: "m"}});
    assert_eq!(standing(&claim), (Need::Finished, Need::Finished, None));
    assert_eq!(claims::need(&pair, Some(&claim), "a later move"), Need::Check);
}

#[test]
fn a_volume_is_mounted_twice_only_where_its_access_mode_allows() {
    let pod = json!({"spec": {"nodeName": "n1", "volumes": [{"persistentVolumeClaim": {"claimName": "files"}}]}});
    let mut group = groups_for(set(0, "files", "1Gi")).unwrap().remove(0);
    for (mode, reach) in [
        ("ReadWriteOnce", Reach::OnNode("n1".into())),
        ("ReadWriteMany", Reach::Anywhere),
        ("ReadWriteOncePod", Reach::Nowhere),
    ] {
        group.pairs[0].source["spec"]["accessModes"] = json!([mode]);
        assert_eq!(
            [claims::reach(&group, std::slice::from_ref(&pod)), claims::reach(&group, &[])],
            [reach, Reach::Anywhere]
        );
    }
}

#[test]
fn a_source_helper_cannot_write_and_destination_helpers_spread_as_the_replicas_do() {
    let (workload, manifest) = (&TemplateId::new("apps/v1", "StatefulSet", "shop", "db"), &set(0, "files", "1Gi"));
    let pod = |is_source| {
        let helper = Helper { workload, manifest, image: "i", group: "0", claims: vec!["rows"], is_source, node: None };
        helper.as_workload_user().unwrap()
    };
    let (source, destination) = (pod(true), pod(false));
    assert_eq!(source["spec"]["volumes"][0]["persistentVolumeClaim"]["readOnly"], true);
    assert_eq!([&source, &destination].map(|pod| pod["spec"]["securityContext"]["fsGroup"].as_i64()), [None, Some(71)]);
    let terms = &destination["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    assert_eq!(terms[0]["labelSelector"]["matchLabels"], destination["metadata"]["labels"]);
    assert_eq!(terms[1]["labelSelector"]["matchLabels"], json!({"app": "noisy"}));
}

#[test]
fn a_destination_can_ask_the_source_only_to_send_the_claim() {
    let line = "rsync --server --sender -nlHogDtpAXrcSe.iLsfxCIvu --numeric-ids --inplace . ./";
    assert_eq!(rsync::server(1, line).unwrap()[4..7], ["1", "rsync", "--server"]);
    for (right, wrong) in
        [("rsync", "sh"), (" --sender", ""), ("./", "/"), ("--inplace", "--remove-source-files"), ("-nl", "-nL")]
    {
        assert_eq!(rsync::server(1, &line.replace(right, wrong)), None, "{wrong}");
    }
}

#[test]
fn only_the_top_folder_may_differ() {
    let top = "rsync: [generator] failed to set permissions on \"/volumes/0/.\": Operation not permitted (1)\n";
    let file = "rsync: [receiver] chown \"/volumes/0/a\" failed: Operation not permitted (1)\n";
    let check = |text: &str, serves| Output::parse(text).unwrap().check(serves);
    assert_eq!(check(&format!("{top}exit 23\n"), false), Ok(()));
    assert!(check(&format!("{top}{file}exit 23\n"), true).unwrap_err().contains("baseline"));
    assert_eq!([true, false].map(|serves| check("file has vanished\nexit 24\n", serves).is_ok()), [true, false]);
    assert!(Output::parse("Number of files: 7\nexit 0").is_none());

    let statistics = "\nNumber of files: 7\nTotal transferred file size: 12 bytes\nexit 0\n";
    for (listed, difference) in
        [(".d...p..... ./\n", None), (">fc........ a b\n", Some("a b")), ("*deleting   x\n", Some("x"))]
    {
        let text = format!("{listed}{statistics}");
        let output = Output::parse(&text).unwrap();
        assert_eq!((output.difference(), output.bytes_to_send()), (difference, Some(12)));
    }
}

#[test]
fn progress_has_bytes_rate_and_time_left() {
    let words = crate::describe_progress(1 << 30, 8 << 30, Duration::from_secs(16));
    assert_eq!(words, "1.0 GiB of 8.0 GiB at 64.0 MiB/s, 1m 52s left");
    assert_eq!(crate::describe_progress(0, 5, Duration::ZERO), "0 B of 5 B");
}
