use serde_json::{Value, json};

use super::*;

fn workload(values: &Value, component: &str) -> Value {
    let stages = Installation::new("hub", "ops", "test", values).unwrap().stages();
    stages.into_iter().find(|stage| stage.component == component).unwrap().objects.pop().unwrap_or_default()
}

fn container(values: &Value, component: &str) -> Value {
    workload(values, component)["spec"]["template"]["spec"]["containers"][0].take()
}

#[test]
fn empty_settings_are_the_defaults() {
    let translated = from_karmada(&Value::Null, "ops").unwrap();
    assert!(translated.without_effect.is_empty());
    for component in COMPONENTS {
        assert_eq!(workload(&translated.values, component), workload(&json!({}), component));
    }
}

#[test]
fn a_field_of_a_karmada_object_has_an_effect_or_is_reported() {
    let spec = json!({
        "crdTarball": {"httpSource": {"url": "https://example.test/crds.tar.gz"}},
        "featureGates": {"Failover": true},
        "privateRegistry": {"registry": "mirror.test/"},
        "components": {
            "karmadaControllerManager": {"imageRepository": "karmada/karmada-controller-manager", "imageTag": "v1", "replicas": 3},
            "karmadaScheduler": {"replicas": 2, "extraArgs": {"plugins": "*", "kubeconfig": "/x"}},
            "karmadaAPIServer": {"featureGates": {"WatchList": false}},
        },
    });
    let Translated { values, without_effect } = from_karmada(&spec, "ops").unwrap();
    let expected = [
        "components.karmadaControllerManager.imageRepository",
        "components.karmadaControllerManager.imageTag",
        "components.karmadaScheduler.extraArgs.kubeconfig",
        "components.karmadaScheduler.replicas",
        "crdTarball.httpSource.url",
    ];
    assert_eq!(without_effect, expected);
    let hub = container(&values, "hub");
    assert_eq!(hub["image"], concat!("mirror.test/convoy:", env!("CARGO_PKG_VERSION")));
    assert_eq!(items(&hub["args"])[3..], ["--feature-gates=Failover=true", "--plugins=*"]);
    assert_eq!(workload(&values, "hub")["spec"]["replicas"], 3);
    assert_eq!(items(&container(&values, "apiserver")["args"]).last().unwrap(), "--feature-gates=WatchList=false");
}

#[test]
fn init_puts_etcd_on_a_claim_and_takes_images_from_a_registry() {
    let etcd = json!({"local": {"storageMode": "PVC", "storageClassesName": "fast", "replicas": 3, "dataPath": "/x"}});
    let images = json!({"privateRegistry": {"registry": "mirror.test"}, "kubeImageTag": "v1.33.1"});
    let Translated { values, without_effect } = from_init(&json!({"etcd": etcd, "images": images})).unwrap();
    assert_eq!(without_effect, ["etcd.local.dataPath"]);
    let etcd = workload(&values, "etcd")["spec"].take();
    let claim = &etcd["volumeClaimTemplates"][0]["spec"];
    assert!(
        etcd["replicas"] == 3
            && claim["storageClassName"] == "fast"
            && claim["resources"]["requests"]["storage"] == "5Gi"
    );
    assert_eq!(container(&values, "controller-manager")["image"], "mirror.test/kube-controller-manager:v1.33.1");
}

#[test]
fn bad_settings_name_their_field() {
    for (spec, expected) in [
        (json!({"featureGates": {"Failovr": true}}), "spec.featureGates: unknown feature gate"),
        (json!({"hostCluster": {"secretRef": {"namespace": "kube-system", "name": "a"}}}), "put the Secret in ops"),
        (json!({"components": {"etcd": {"local": {"volumeData": {"emptyDir": {}, "hostPath": {}}}}}}), "keep one"),
    ] {
        assert!(from_karmada(&spec, "ops").unwrap_err().0.contains(expected), "{spec}");
    }
    assert!(from_init(&json!({"etcd": {"local": {"storageMode": "pvc"}}})).unwrap_err().0.contains("write hostPath"));
    for name in ["1st", "a.b", &"a".repeat(41)] {
        assert!(Installation::new(name, "ops", "test", &json!({})).is_err(), "{name}");
    }
}

#[test]
fn a_change_that_loses_data_or_skips_a_version_is_refused() {
    let check = |old: &Value, new: &Value| {
        COMPONENTS.iter().try_for_each(|it| check_change(it, &workload(old, it), &workload(new, it)))
    };
    let (defaults, tag) = (json!({}), |tag: &str| json!({"apiServer": {"image": {"tag": tag}}}));
    let external = json!({"etcd": {"external": {"endpoints": ["https://etcd.test"], "secretName": "login"}}});
    for refused in [
        json!({"etcd": {"replicas": 5}}),
        json!({"etcd": {"storage": {"type": "emptyDir"}}}),
        json!({"etcd": {"image": {"tag": "3.5.9-0"}}}),
        json!({"etcd": {"external": {"prefix": "/other"}}}),
        external.clone(),
        tag("v1.36.0"),
        tag("v1.33.0"),
    ] {
        assert!(check(&defaults, &refused).is_err(), "{refused}");
    }
    assert!(check(&external, &defaults).is_err());
    for allowed in [tag("v1.35.0"), tag("v1.34.1"), tag("custom"), json!({"hub": {"replicas": 5}})] {
        assert_eq!(check(&defaults, &allowed), Ok(()), "{allowed}");
    }
}

#[test]
fn addons_are_switched_apart() {
    let [descheduler, _, estimator, search] = &addons::ALL;
    let mut flags = vec![json!("--v=4"), json!("--disable-search=true")];
    assert!(!descheduler.is_enabled(&flags) && !search.is_enabled(&flags) && estimator.is_enabled(&flags));
    estimator.switch(&mut flags, false);
    assert!(flags[2] == "--enable-scheduler-estimator=false" && !estimator.is_enabled(&flags));
    descheduler.switch(&mut flags, true);
    search.switch(&mut flags, true);
    assert_eq!(flags, ["--v=4", "--enable-scheduler-estimator"]);
    descheduler.switch(&mut flags, false);
    assert!(!descheduler.is_enabled(&flags) && estimator.is_enabled(&flags) && search.is_enabled(&flags));
    assert_eq!(addons::chosen(&flags), flags[1..]);
}
