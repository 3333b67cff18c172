//! Records who wrote a namespaced policy. The hub checks what the policy sends against that user's permissions.

use convoy_api::{Author, keys};
use serde_json::{Map, Value};

use crate::Context;
use crate::edit::{entry, set};

/// The kinds that a team may write, and that decide what a member gets.
pub const AUTHORED_KINDS: [&str; 3] = ["PropagationPolicy", "OverridePolicy", "RolloutPolicy"];

/// Makes the requester the author if they create the policy, change its spec, or touch the annotation. Any other update
/// keeps the stored author, so a label from an administrator does not lend their permissions to a team's policy.
pub fn record(policy: &mut Value, old: Option<&Value>, context: &Context) {
    let Some(requester) =
        context.requester.as_ref().filter(|_| AUTHORED_KINDS.iter().any(|kind| policy["kind"] == *kind))
    else {
        return;
    };
    let annotation = |policy: &Value| policy["metadata"]["annotations"][keys::AUTHOR].as_str().map(str::to_owned);
    let given = annotation(policy);
    let author = match old {
        // An administrator who restores a backup must not become the author of every team's policies.
        None if requester.is_fleet_administrator && given.is_some() => given,
        // `kubectl replace` drops the annotation without meaning to.
        Some(old)
            if !crate::has_spec_changed(policy, old, context) && (given.is_none() || given == annotation(old)) =>
        {
            annotation(old)
        }
        _ => Some(summary(requester).to_annotation()),
    };
    if let Some(author) = author
        && let Some(annotations) =
            entry(policy, "metadata", Map::new()).and_then(|meta| entry(meta, "annotations", Map::new()))
    {
        set(annotations, keys::AUTHOR, author);
    }
}

/// Leaves out what no later check needs. The extras that identify one credential would differ at each login.
fn summary(requester: &Author) -> Author {
    let mut author = requester.clone();
    author.extra.retain(|key, _| !author.is_fleet_administrator && !key.starts_with("authentication.kubernetes.io/"));
    if author.is_fleet_administrator {
        author.groups.clear();
    }
    author
}

#[cfg(test)]
mod tests {
    use convoy_features::Gates;
    use serde_json::json;

    use super::*;

    /// The name of the recorded author after `user` writes the policy. Only `root` is a fleet administrator.
    fn written_by(
        user: &str,
        (author, priority): (Option<&str>, i32),
        old: Option<(Option<&str>, i32)>,
    ) -> Option<String> {
        let identity =
            |name: &str| Author { username: name.into(), is_fleet_administrator: name == "root", ..Author::default() };
        let policy = |author: Option<&str>, priority: i32| {
            let annotations: Value = author.iter().map(|name| (keys::AUTHOR, identity(name).to_annotation())).collect();
            let metadata = json!({"name": "web", "namespace": "shop", "annotations": annotations});
            json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy", "metadata": metadata, "spec": {"priority": priority}})
        };
        let context =
            Context::new(&Gates::default(), "id".into(), jiff::Timestamp::UNIX_EPOCH).requested_by(identity(user));
        let mut new = policy(author, priority);
        crate::default(&mut new, old.map(|(author, priority)| policy(author, priority)).as_ref(), &context);
        Some(serde_json::from_str::<Author>(new["metadata"]["annotations"][keys::AUTHOR].as_str()?).unwrap().username)
    }

    #[test]
    fn the_author_is_whoever_last_chose_the_spec_and_cannot_be_forged() {
        let (root, ada, nobody) = (Some("root"), Some("ada"), None);
        for (what, user, new, old, expected) in [
            ("a create", "ada", (nobody, 0), None, ada),
            ("a create with a forged author", "ada", (root, 0), None, ada),
            ("an update with a forged author", "ada", (root, 0), Some((ada, 0)), ada),
            ("a forged author on a policy that had none", "ada", (root, 0), Some((nobody, 0)), ada),
            ("dropping the annotation", "ada", (nobody, 0), Some((ada, 0)), ada),
            ("an edit of an administrator's policy", "ada", (root, 1), Some((root, 0)), ada),
            ("an edit of a policy that had none", "ada", (nobody, 1), Some((nobody, 0)), ada),
            ("a label on a policy that had none", "ada", (nobody, 0), Some((nobody, 0)), nobody),
            ("an administrator's label", "root", (ada, 0), Some((ada, 0)), ada),
            ("an administrator's restore", "root", (ada, 0), None, ada),
            ("an administrator's edit", "root", (ada, 1), Some((ada, 0)), root),
            ("an administrator's adoption", "root", (Some("anything"), 0), Some((ada, 0)), root),
        ] {
            assert_eq!(written_by(user, new, old).as_deref(), expected, "{what}");
        }
    }
}
