//! Compresses JSON that a cache keeps. The result is never stored, so the dictionary may change freely.

/// Text that most manifests have in common. A single object is too short to compress well without a dictionary.
const DICTIONARY: &[u8] = concat!(
    r#"{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"annotations":{"#,
    r#""propagationpolicy.karmada.io/name":"","propagationpolicy.karmada.io/namespace":"","#,
    r#""resourcebinding.karmada.io/name":"","resourcebinding.karmada.io/namespace":"","#,
    r#""resourcetemplate.karmada.io/generation":"","resourcetemplate.karmada.io/managed-annotations":""#,
    "propagationpolicy.karmada.io/name,propagationpolicy.karmada.io/namespace,resourcebinding.karmada.io/name,",
    "resourcebinding.karmada.io/namespace,resourcetemplate.karmada.io/generation,",
    "resourcetemplate.karmada.io/managed-annotations,resourcetemplate.karmada.io/managed-labels,",
    "resourcetemplate.karmada.io/uid,work.karmada.io/conflict-resolution,work.karmada.io/name,",
    r#"work.karmada.io/namespace","resourcetemplate.karmada.io/managed-labels":"karmada.io/managed,"#,
    "propagationpolicy.karmada.io/permanent-id,resourcebinding.karmada.io/permanent-id,",
    r#"work.karmada.io/permanent-id","resourcetemplate.karmada.io/uid":"","#,
    r#""work.karmada.io/conflict-resolution":"abort","work.karmada.io/name":"","#,
    r#""work.karmada.io/namespace":"karmada-es-"},"creationTimestamp":"","generation":1,"#,
    r#""labels":{"app.kubernetes.io/name":"","karmada.io/managed":"true","#,
    r#""propagationpolicy.karmada.io/permanent-id":"","resourcebinding.karmada.io/permanent-id":"","#,
    r#""work.karmada.io/permanent-id":""},"managedFields":[],"name":"","namespace":"","resourceVersion":"","uid":""},"#,
    r#""spec":{"progressDeadlineSeconds":600,"replicas":1,"revisionHistoryLimit":10,"selector":{"matchLabels":{"#,
    r#"}},"strategy":{"rollingUpdate":{"maxSurge":"25%","maxUnavailable":"25%"},"type":"RollingUpdate"},"#,
    r#""template":{"metadata":{"labels":{}},"spec":{"containers":[{"env":[{"name":"","value":""}],"image":"","#,
    r#""imagePullPolicy":"IfNotPresent","name":"","ports":[{"containerPort":80,"protocol":"TCP"}],"#,
    r#""resources":{"limits":{},"requests":{"cpu":"","memory":""}},"terminationMessagePath":"/dev/termination-log","#,
    r#""terminationMessagePolicy":"File","volumeMounts":[{"mountPath":"/"}]}],"dnsPolicy":"ClusterFirst","#,
    r#""restartPolicy":"Always","schedulerName":"default-scheduler","securityContext":{},"#,
    r#""terminationGracePeriodSeconds":30}}},"status":{"availableReplicas":1,"conditions":[{"lastTransitionTime":"","#,
    r#""lastUpdateTime":"","message":"","reason":"","status":"True","type":"Available"}],"observedGeneration":1,"#,
    r#""readyReplicas":1,"replicas":1,"updatedReplicas":1}}"#,
)
.as_bytes();

pub(crate) fn pack(text: &str) -> Vec<u8> {
    lz4_flex::block::compress_prepend_size_with_dict(text.as_bytes(), DICTIONARY)
}

pub(crate) fn unpack(packed: &[u8]) -> String {
    let bytes = lz4_flex::block::decompress_size_prepended_with_dict(packed, DICTIONARY);
    String::from_utf8(bytes.expect("what was packed unpacks")).expect("what was packed is text")
}
