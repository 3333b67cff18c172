//! One thing that `why` has found, and what to do about it.

use convoy_api::TemplateId;
use convoy_policy::Claim;
use serde::Serialize;

/// Every suggested command starts with this word.
pub(super) const PROGRAM: &str = "convoyctl";

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub stage: Stage,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    pub state: State,
    /// The kind of trouble, in one word. Empty for a plain fact.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub reason: &'static str,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<Next>,
    /// It may only follow from another finding, which is then the cause.
    #[serde(skip)]
    pub(super) is_symptom: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum Stage {
    Hub,
    #[default]
    Policy,
    Placement,
    Rollout,
    Member,
}

/// Ordered from best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum State {
    #[default]
    Ok,
    /// Worth knowing, but no obstacle.
    Note,
    /// Nothing is wrong. The object waits for something that is expected, such as a report or an approval.
    Waiting,
    Blocked,
    /// The clusters run an earlier revision than the hub has, because the latest failed or was undone.
    RolledBack,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Next {
    pub advice: String,
    /// For a POSIX shell. It has several lines if it brings its own input.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
}

impl Finding {
    pub fn new(state: State, reason: &'static str, message: impl Into<String>) -> Self {
        // A member's words must not break the layout, or steer the terminal.
        let message = message.into().trim().replace(char::is_control, " ");
        Self { stage: Stage::default(), cluster: None, state, reason, message, next: None, is_symptom: false }
    }

    pub(super) fn ok(message: impl Into<String>) -> Self {
        Self::new(State::Ok, "", message)
    }

    pub fn note(message: impl Into<String>) -> Self {
        Self::new(State::Note, "", message)
    }

    pub(super) fn waiting(reason: &'static str, message: impl Into<String>) -> Self {
        Self::new(State::Waiting, reason, message)
    }

    pub(super) fn blocked(reason: &'static str, message: impl Into<String>) -> Self {
        Self::new(State::Blocked, reason, message)
    }

    #[must_use]
    pub fn at(self, stage: Stage) -> Self {
        Self { stage, ..self }
    }

    pub(super) fn symptom(self) -> Self {
        Self { is_symptom: true, ..self }
    }

    pub(super) fn next(self, advice: impl Into<String>, command: impl Into<Option<String>>) -> Self {
        Self { next: Some(Next { advice: advice.into(), command: command.into() }), ..self }
    }
}

/// Quotes the words for a shell. Only a NUL cannot be quoted, and no name has one.
pub fn shell_words<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    shlex::try_join(words).unwrap_or_default()
}

pub(super) fn command(words: &[&str]) -> String {
    shell_words([PROGRAM].into_iter().chain(words.iter().copied()))
}

/// `VERB KIND/NAME -n NAMESPACE FLAGS`. The verb may have several words.
pub(super) fn command_on(verb: &str, id: &TemplateId, flags: &[&str]) -> String {
    let kind = if id.is_release() { "release".to_owned() } else { id.kind.to_lowercase() };
    let is_unambiguous = id.is_release() || ["", "apps", "batch"].contains(&id.group.as_str());
    let object =
        if is_unambiguous { format!("{kind}/{}", id.name) } else { format!("{kind}.{}/{}", id.group, id.name) };
    let namespace = (!id.namespace.is_empty()).then_some(["-n", &id.namespace]).into_iter().flatten();
    command(&verb.split(' ').chain([object.as_str()]).chain(namespace).chain(flags.iter().copied()).collect::<Vec<_>>())
}

pub(super) fn describe_in(cluster: &str, id: &TemplateId) -> String {
    command_on("describe", id, &["-s", "members", "-C", cluster])
}

pub(super) fn id_of(policy: &Claim) -> TemplateId {
    let kind = convoy_api::keys::of_policy(&policy.namespace).kind;
    TemplateId::new("policy.karmada.io/v1alpha1", kind, &policy.namespace, &policy.name)
}
