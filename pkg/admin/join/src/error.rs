//! Why a member was not added, taken out or changed.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{name:?} is not a valid {what} name: use at most {max} lower-case letters, digits and inner hyphens")]
    InvalidName { what: &'static str, name: String, max: usize },
    #[error("the cluster name \"impersonator\" is reserved for a service account; choose another")]
    ReservedName,
    #[error("the member's server {endpoint} is not HTTPS; give its kubeconfig an https:// address")]
    NotHttps { endpoint: String },
    #[error("cannot {action} on {server}: {reason}")]
    Request { server: String, action: String, reason: String, code: Option<u16> },
    #[error(
        "{server} does not serve the aggregated Cluster endpoint; check --kubeconfig, and that `convoy hub` is running"
    )]
    NoClusterApi { server: String },
    #[error("the cluster ID {id} or the cluster name {name} has been registered: see Cluster {existing}")]
    AlreadyJoined { id: String, name: String, existing: String },
    #[error("the hub's Secret {secret} belongs to {owner}; choose another cluster name or --cluster-namespace")]
    SecretInUse { secret: String, owner: String },
    #[error("namespace {namespace} on {server} is still being deleted; try again when it has gone")]
    StillTerminating { server: String, namespace: String },
    #[error("the member put no token into Secret {secret}; its serviceaccount-token controller must be running")]
    NoToken { secret: String },
    #[error("{cause}; these could not be removed again: {}", left.join(", "))]
    NotUndone { cause: Box<Error>, left: Vec<String> },
    #[error("no cluster object {0} found on the hub")]
    NotJoined(String),
    #[error("cluster {0} is in pull mode; use unregister to take it out")]
    PullMode(String),
    #[error("{server} is not cluster {name}; check --cluster-kubeconfig and --cluster-context")]
    WrongMember { server: String, name: String },
    #[error("{0}; nothing was changed: pass --force, or leave out --cluster-kubeconfig")]
    MemberUnusable(Box<Error>),
    #[error(
        "cluster {name} runs {}; move them with `convoyctl drain {name}`, or pass --force to stop them there and \
         leave their claims behind",
        workloads.join(", ")
    )]
    WorkloadsRemain { name: String, workloads: Vec<String> },
    #[error(
        "cluster {0} is still being deleted, and its condition Removable says what for; run again with a longer \
         --wait, or with --force to stop waiting"
    )]
    StillPresent(String),
    #[error("cluster {name} is held by the finalizers {finalizers}, which are not Convoy's")]
    ForeignFinalizers { name: String, finalizers: String },
    #[error(
        "invalid taint spec {0:?}: write KEY[=VALUE]:EFFECT with NoSchedule or NoExecute, or KEY[:EFFECT]- to remove"
    )]
    InvalidTaint(String),
    #[error("the taint {0} is named more than once; add it or remove it, once")]
    TaintRepeated(String),
    #[error("cluster {cluster} already has {key} taint(s) with same effect(s) and --overwrite is false")]
    TaintExists { cluster: String, key: String },
    #[error("taint {taint:?} not found on cluster {cluster}")]
    TaintNotFound { cluster: String, taint: String },
    #[error("spec.taints of cluster {0} cannot be read; correct it with kubectl edit")]
    UnreadableTaints(String),
    #[error("the given token didn't match pattern [a-z0-9]{{6}}.[a-z0-9]{{16}}; get one from `convoyctl token create`")]
    InvalidToken,
    // This message and the previous one keep karmadactl's wording, which existing scripts match on.
    #[error(r#"cannot delete bootstrap token {0}, err: secrets "bootstrap-token-{0}" not found"#)]
    NoSuchToken(String),
    #[error(
        "the group {0:?} cannot be a token's: write system:bootstrappers: and then lower-case letters, digits, ':' or '-'"
    )]
    InvalidGroup(String),
    #[error("the hub's kubeconfig has no certificate authority, which agents need to trust the hub; add one to it")]
    NoAuthority,
    #[error("{0:?} is not the hub's address; write HOST:PORT")]
    InvalidAddress(String),
    #[error("{0:?} is not the hash of an authority; write sha256: and 64 hexadecimal digits")]
    InvalidPin(String),
    #[error("cannot trust {server}: {reason}")]
    Untrusted { server: String, reason: String },
    #[error("the hub gave no certificate for request {request}: {reason}")]
    NoCertificate { request: String, reason: String },
    #[error("{0} already exists in the member; take the cluster out with `convoyctl unregister` first")]
    AgentPresent(String),
    #[error(
        "the cluster is registered, but {deployment} has not become ready; see its pods, or undo with `convoyctl unregister {name}`"
    )]
    AgentNotReady { name: String, deployment: String },
    #[error(
        "cluster {0} is in pull mode, so the hub holds no token for it; to replace its agent's certificate, run \
         `convoyctl revoke {0}` and register it again"
    )]
    HasNoTokens(String),
    #[error("cluster {0} is in push mode, so it has no agent; `convoyctl rotate {0}` revokes the hub's tokens for it")]
    HasNoAgent(String),
    #[error("Cluster {0} lacks spec.secretRef or spec.impersonatorSecretRef; set both, and run this again")]
    NotMadeByJoin(String),
    #[error(
        "the hub's own token for {name} cannot be used from here: {cause}; pass the member's kubeconfig with --cluster-kubeconfig"
    )]
    NeedsKubeconfig { name: String, cause: String },
    #[error(
        "{server} has neither the id nor the address of cluster {name}; if it has been rebuilt there, pass --force"
    )]
    MaybeRebuilt { server: String, name: String },
    #[error("cluster {0} is in push mode; use unjoin to take it out")]
    PushMode(String),
    #[error("the member has no Secret {0} with the agent's kubeconfig; pass the hub's with --karmada-config")]
    NoAgentLogin(String),
    #[error(
        "cluster {0} runs workloads, and the agent's login cannot tell whether they run elsewhere too; \
         pass the hub's kubeconfig with --karmada-config, or --force to stop them"
    )]
    MayBeLastCopies(String),
    #[error(transparent)]
    Kubeconfig(#[from] convoy_kubeconfig::Error),
    #[error(transparent)]
    Pki(#[from] convoy_pki::Error),
}

impl Error {
    /// The HTTP status, if a server refused a request.
    pub(crate) fn code(&self) -> Option<u16> {
        if let Self::Request { code, .. } = self { *code } else { None }
    }
}
