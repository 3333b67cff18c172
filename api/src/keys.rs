//! Well-known labels, annotations, finalizers, taints and namespaces.

pub const SYSTEM_NAMESPACE: &str = "karmada-system";
pub const CLUSTER_NAMESPACE: &str = "karmada-cluster";
/// Nobody has a role there, so only those who can read every Secret on the hub can read a revision.
pub const REVISION_NAMESPACE: &str = "convoy-revisions";
pub const EXECUTION_NAMESPACE_PREFIX: &str = "karmada-es-";

/// Of the Service, the webhook configurations and the Lease of `convoy hub`.
pub const HUB_NAME: &str = "convoy-hub";

// Labels.
pub const SYSTEM: &str = "karmada.io/system";
pub const MANAGED: &str = "karmada.io/managed";
pub const POLICY_ID: &str = "propagationpolicy.karmada.io/permanent-id";
pub const CLUSTER_POLICY_ID: &str = "clusterpropagationpolicy.karmada.io/permanent-id";
pub const BINDING_ID: &str = "resourcebinding.karmada.io/permanent-id";
pub const CLUSTER_BINDING_ID: &str = "clusterresourcebinding.karmada.io/permanent-id";
pub const WORK_ID: &str = "work.karmada.io/permanent-id";
pub const DEPENDED_BY_PREFIX: &str = "resourcebinding.karmada.io/depended-by-";
pub const BINDING_MANAGED_BY: &str = "binding.karmada.io/managed-by";
pub const CLAIMED_BY: &str = "resourcetemplate.karmada.io/claimed-by";
pub const DELETION_PROTECTED: &str = "resourcetemplate.karmada.io/deletion-protected";
pub const RETAIN_REPLICAS: &str = "resourcetemplate.karmada.io/retain-replicas";
/// On a Work: `suppressed` is Karmada 1.9's way to suspend it.
pub const INSTRUCTION: &str = "propagation.karmada.io/instruction";
pub const SKIP_AUTO_PROPAGATION: &str = "namespace.karmada.io/skip-auto-propagation";
/// On a Cluster, a template or a member's object: Convoy removes nothing there.
pub const HOLD: &str = "convoy.dev/hold";
/// On a member's object that Convoy kept when it would otherwise have removed it.
pub const LEFTOVER: &str = "convoy.dev/leftover";

// Annotations.
pub const POLICY_NAMESPACE: &str = "propagationpolicy.karmada.io/namespace";
pub const POLICY_NAME: &str = "propagationpolicy.karmada.io/name";
pub const CLUSTER_POLICY_NAME: &str = "clusterpropagationpolicy.karmada.io/name";
pub const BINDING_NAMESPACE: &str = "resourcebinding.karmada.io/namespace";
pub const BINDING_NAME: &str = "resourcebinding.karmada.io/name";
pub const CLUSTER_BINDING_NAME: &str = "clusterresourcebinding.karmada.io/name";
pub const DEPENDENCIES: &str = "resourcebinding.karmada.io/dependencies";
pub const WORK_NAMESPACE: &str = "work.karmada.io/namespace";
pub const WORK_NAME: &str = "work.karmada.io/name";
pub const CONFLICT_RESOLUTION: &str = "work.karmada.io/conflict-resolution";
pub const APPLIED_PLACEMENT: &str = "policy.karmada.io/applied-placement";
pub const APPLIED_OVERRIDES: &str = "policy.karmada.io/applied-overrides";
pub const APPLIED_CLUSTER_OVERRIDES: &str = "policy.karmada.io/applied-cluster-overrides";
pub const TEMPLATE_UID: &str = "resourcetemplate.karmada.io/uid";
pub const TEMPLATE_GENERATION: &str = "resourcetemplate.karmada.io/generation";
pub const MANAGED_LABELS: &str = "resourcetemplate.karmada.io/managed-labels";
pub const MANAGED_ANNOTATIONS: &str = "resourcetemplate.karmada.io/managed-annotations";
/// On a binding: the hash of the template as the user had written it when the binding was last refreshed.
pub const TEMPLATE_HASH: &str = "convoy.dev/template-hash";
/// On a template that a Lazy policy has claimed and not yet propagated: its hash at the time of the claim.
pub const DORMANT_HASH: &str = "convoy.dev/dormant-hash";
/// On a binding: the entry of `clusterAffinities` in use. It is stored with the result, as status may lag.
pub const AFFINITY_IN_USE: &str = "convoy.dev/affinity-in-use";
/// On a binding: the `rescheduleTriggeredAt` that has been served.
pub const RESCHEDULED_FOR: &str = "convoy.dev/rescheduled-for";
/// On a binding from Karmada, whose kind Convoy would count and Karmada did not: the template's hash at adoption.
pub const UNCOUNTED_HASH: &str = "convoy.dev/uncounted-hash";
/// On a divided binding: the clusters that its last decision passed over for lack of its kind, comma-separated.
pub const LACKED_API: &str = "convoy.dev/lacked-api";
/// On a member's Namespace: an object in it was left behind on request, so the Namespace must stay too.
pub const HOLDS_PRESERVED: &str = "convoy.dev/holds-preserved";
/// On a template: `start-first` or `stop-first`, in place of what its kind implies.
pub const MOVE: &str = "convoy.dev/move";
/// On a template: `leave` lets its replicas move and leave their bound claims behind.
pub const DATA: &str = "convoy.dev/data";
/// On a leftover: why Convoy kept it.
pub const LEFTOVER_REASON: &str = "convoy.dev/leftover-reason";
/// On a leftover: the name of the Work that left it, and that may take it back.
pub const LEFT_BY: &str = "convoy.dev/left-by";
/// On a Work that is about to be deleted: see [`crate::RemovalCause`].
pub const REMOVAL_CAUSE: &str = "convoy.dev/removal-cause";
/// On a Work whose object has claim templates: see [`crate::ScalingMark`].
pub const SCALING: &str = "convoy.dev/scaling";
/// On a binding whose stop-first move has not proved itself: see [`crate::MoveRecord`].
pub const MOVE_RECORD: &str = "convoy.dev/move-record";
/// On a Work: the replicas that it was given, before overrides.
pub const REPLICAS: &str = "convoy.dev/replicas";
/// On a Work whose object is rolled out in stages: a hash of what it was rendered from.
pub const REVISION: &str = "convoy.dev/revision";
/// On a Secret that holds a revision: the object that it is of, as JSON.
pub const REVISION_OF: &str = "convoy.dev/revision-of";
/// On a binding: the clusters that it may fail back to, as JSON.
pub const FAILBACK: &str = "convoy.dev/failback";
/// Where `kubectl apply` keeps a copy of the whole manifest.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// On a binding or a Work: the hub on which it was last written.
pub const HUB: &str = "convoy.dev/hub";
/// On a Work: see [`crate::HoldMark`].
pub const HELD: &str = "convoy.dev/held";
/// On a binding: the copies that have been held since this time or earlier may go.
pub const RELEASED_UP_TO: &str = "convoy.dev/released-up-to";
/// On a binding: a user vouches that the pods of the copies held since this time or earlier have ended.
pub const STOPPED_UP_TO: &str = "convoy.dev/stopped-up-to";
/// On a Cluster that Karmada 1.9 has served: objects name their Work in labels too, as its agent and controllers need.
pub const WORK_LABELS: &str = "convoy.dev/work-labels";
/// On what Convoy installs on a hub. A field that a new version drops shows only in this.
pub const INSTALLED_HASH: &str = "convoy.dev/installed-hash";
/// On a Cluster: nothing is written to the member. On the system Namespace: to any member.
pub const PAUSED: &str = "convoy.dev/paused";
/// On the system Namespace: why the brake on mass removal has engaged.
pub const BRAKE: &str = "convoy.dev/brake";

/// On an agent's certificate request: what it says of its Cluster's spec, as JSON.
pub const CLUSTER_SPEC: &str = "convoy.dev/cluster-spec";
/// On a Cluster: the uid of the certificate request that took its name.
pub const ADMITTED_REQUEST: &str = "convoy.dev/admitted-request";
/// On a Cluster that Cluster API provisioned: the management cluster's id, and the object's namespace and name.
pub const PROVISIONED_BY: &str = "convoy.dev/provisioned-by";
/// On such a Cluster: it went on answering after its Cluster API object was gone, so it is not unjoined for that.
pub const OUTLIVED_PROVISIONER: &str = "convoy.dev/outlived-provisioner";

// Services across clusters, and quota.
pub const SLICE_SERVICE: &str = "kubernetes.io/service-name";
pub const SLICE_MANAGER: &str = "endpointslice.kubernetes.io/managed-by";
/// The manager of the slices of a derived Service.
pub const SLICE_IMPORTER: &str = "endpointslice-controller.karmada.io";
/// The manager of the slices that a MultiClusterService puts into its consumers.
pub const SLICE_DISPATCHER: &str = "endpointslice-dispatch-controller.karmada.io";
pub const IMPORTED_PREFIX: &str = "imported-";
pub const DERIVED_PREFIX: &str = "derived-";
/// On a Service that Convoy made for a ServiceImport, and so may delete.
pub const DERIVED: &str = "convoy.dev/derived";
/// On the Work that records a slice: the kinds that want it, joined by a dot.
pub const COLLECTED_FOR: &str = "endpointslice.karmada.io/managed-by";
/// On a slice in a consumer, and on its Work: the cluster that it is from.
pub const PROVIDER: &str = "endpointslice.karmada.io/provision-cluster";
pub const SHARED_SERVICE_ID: &str = "multiclusterservice.karmada.io/permanent-id";
pub const SHARED_SERVICE_FINALIZER: &str = "karmada.io/multiclusterservice-controller";
/// Karmada puts these on the Works that record slices. Convoy only takes them off.
pub const RECORD_FINALIZERS: [&str; 2] =
    ["karmada.io/endpointslice-controller", "karmada.io/mcs-endpointslice-dispatch-controller"];
pub const SHARED_SERVICE: Pointer =
    Pointer { namespace: "multiclusterservice.karmada.io/namespace", name: "multiclusterservice.karmada.io/name" };
pub const EXPORTED_SERVICE: Pointer =
    Pointer { namespace: "endpointslice.karmada.io/namespace", name: "endpointslice.karmada.io/name" };
pub const QUOTA: Pointer = Pointer {
    namespace: "federatedresourcequota.karmada.io/namespace",
    name: "federatedresourcequota.karmada.io/name",
};

/// Two keys whose values name an object.
#[derive(Clone, Copy, Debug)]
pub struct Pointer {
    pub namespace: &'static str,
    pub name: &'static str,
}

impl Pointer {
    /// The namespace and the name.
    pub fn read(self, map: &crate::Labels) -> Option<(&str, &str)> {
        Some((map.get(self.namespace)?, map.get(self.name)?))
    }

    /// The entries that point at this namespace and name, or at nothing.
    pub fn to(self, object: Option<(&str, &str)>) -> [(&'static str, Option<String>); 2] {
        [(self.namespace, object.map(|it| it.0.to_owned())), (self.name, object.map(|it| it.1.to_owned()))]
    }
}

// Identities.
/// Followed by a cluster's name, its agent's user.
pub const AGENT_USER_PREFIX: &str = "system:karmada:agent:";
pub const AGENT_GROUP: &str = "system:karmada:agents";
pub const BOOTSTRAP_GROUP: &str = "system:bootstrappers:karmada:default-cluster-token";
/// Followed by a cluster's name, the group of a token that may take that name although it is in use.
pub const REPLACING_GROUP_PREFIX: &str = "system:bootstrappers:convoy:replace:";
pub const CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client";
/// In a pull member: the Secret, and its key, that holds the agent's kubeconfig for the hub.
pub const AGENT_KUBECONFIG: &str = "karmada-kubeconfig";

// Finalizers.
pub const CLUSTER_FINALIZER: &str = "karmada.io/cluster-controller";
pub const POLICY_FINALIZER: &str = "karmada.io/propagation-policy-controller";
pub const CLUSTER_POLICY_FINALIZER: &str = "karmada.io/cluster-propagation-policy-controller";
pub const BINDING_FINALIZER: &str = "karmada.io/binding-controller";
pub const CLUSTER_BINDING_FINALIZER: &str = "karmada.io/cluster-resource-binding-controller";
pub const DEPENDENCIES_FINALIZER: &str = "karmada.io/binding-dependencies-distributor";
pub const WORK_FINALIZER: &str = "karmada.io/execution-controller";

// Taints.
pub const TAINT_NOT_READY: &str = "cluster.karmada.io/not-ready";
pub const TAINT_UNREACHABLE: &str = "cluster.karmada.io/unreachable";
pub const TAINT_UNSCHEDULABLE: &str = "cluster.karmada.io/unschedulable";

/// The keys that differ between a namespaced kind and its cluster-scoped twin.
#[derive(Debug, PartialEq, Eq)]
pub struct ScopedKeys {
    pub kind: &'static str,
    pub id: &'static str,
    pub namespace: Option<&'static str>,
    pub name: &'static str,
    pub finalizer: &'static str,
}

/// Namespaced first, then cluster-scoped.
pub const POLICY_KEYS: [ScopedKeys; 2] = [
    ScopedKeys {
        kind: "PropagationPolicy",
        id: POLICY_ID,
        namespace: Some(POLICY_NAMESPACE),
        name: POLICY_NAME,
        finalizer: POLICY_FINALIZER,
    },
    ScopedKeys {
        kind: "ClusterPropagationPolicy",
        id: CLUSTER_POLICY_ID,
        namespace: None,
        name: CLUSTER_POLICY_NAME,
        finalizer: CLUSTER_POLICY_FINALIZER,
    },
];

/// Namespaced first, then cluster-scoped.
pub const BINDING_KEYS: [ScopedKeys; 2] = [
    ScopedKeys {
        kind: "ResourceBinding",
        id: BINDING_ID,
        namespace: Some(BINDING_NAMESPACE),
        name: BINDING_NAME,
        finalizer: BINDING_FINALIZER,
    },
    ScopedKeys {
        kind: "ClusterResourceBinding",
        id: CLUSTER_BINDING_ID,
        namespace: None,
        name: CLUSTER_BINDING_NAME,
        finalizer: CLUSTER_BINDING_FINALIZER,
    },
];

/// The keys of a policy in this namespace, which is empty for a cluster-scoped one.
pub fn of_policy(namespace: &str) -> &'static ScopedKeys {
    &POLICY_KEYS[usize::from(namespace.is_empty())]
}

/// The keys of a binding in this namespace, which is empty for a cluster-scoped one.
pub fn of_binding(namespace: &str) -> &'static ScopedKeys {
    &BINDING_KEYS[usize::from(namespace.is_empty())]
}
