//! Finds the member for `convoyctl logs`, if the user has named none.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::bail;
use convoy_ctl::Hub;
use convoy_ctl::get::ClusterClient;
use futures::future::join_all;

use crate::output;

/// A member that does not answer must not keep the logs of another waiting for long.
const PATIENCE: Duration = Duration::from_secs(8);
/// The flags of `kubectl logs` whose value may be the next word.
const WITH_VALUE: &str = "-c --container -l --selector -n --namespace --since --since-time --tail --limit-bytes \
    --max-log-requests --pod-running-timeout --request-timeout --as --as-group --as-uid --token --user --cache-dir -v";

/// What the user's words for kubectl ask for. A part that they leave out is empty.
#[derive(Default)]
struct Wanted {
    namespace: String,
    selector: String,
    /// `POD` or `KIND/NAME`.
    object: String,
}

fn wanted(words: &[OsString]) -> Wanted {
    let (mut wanted, mut words) = (Wanted::default(), words.iter().map(|word| word.to_string_lossy().into_owned()));
    while let Some(word) = words.next() {
        let end = if word.starts_with("--") { word.find('=').unwrap_or(word.len()) } else { 2 };
        let (flag, attached) = word.split_at_checked(end).unwrap_or((&word, ""));
        if WITH_VALUE.split_whitespace().any(|it| it == flag) {
            let given =
                Some(attached.strip_prefix('=').unwrap_or(attached).to_owned()).filter(|_| !attached.is_empty());
            let value = given.or_else(|| words.next()).unwrap_or_default();
            match flag {
                "-n" | "--namespace" => wanted.namespace = value,
                "-l" | "--selector" => wanted.selector = value,
                _ => {}
            }
        } else if !word.starts_with('-') && wanted.object.is_empty() {
            wanted.object = word;
        }
    }
    wanted
}

/// The first member, by name, that has what the words ask for.
pub async fn find_member(config: &kube::Config, words: &[OsString]) -> anyhow::Result<String> {
    let Wanted { namespace, selector, object } = wanted(words);
    if object.is_empty() && selector.is_empty() {
        bail!("name a pod, a KIND/NAME or a --selector");
    }
    let namespace = crate::scope::namespace_or_default(Some(&namespace), config);
    let (kind, name) = object.split_once('/').unwrap_or(("pod", &object));
    let resource = Hub::connect(config).await?.resource_named(kind)?;
    let members = ClusterClient::connect(config, None, PATIENCE)?.members(&[], &namespace).await?;
    let answers = join_all(members.iter().map(|it| it.has_pods_of(&resource, &namespace, name, &selector))).await;
    let (mut found, mut failures) = (Vec::new(), Vec::new());
    for (member, answer) in members.iter().filter_map(ClusterClient::member_name).zip(answers) {
        match answer {
            Ok(has_it) => found.extend(has_it.then_some(member)),
            Err(error) => failures.push(format!("; {member} could not be asked: {error}")),
        }
    }
    let what =
        if object.is_empty() { format!("pod with the labels {selector}") } else { format!("{} {name}", resource.kind) };
    match found[..] {
        [] => bail!(
            "no member runs a {what} in namespace {namespace}{}. Check the name, or specify a member cluster with --cluster",
            failures.concat()
        ),
        [only] => Ok(only.to_owned()),
        [first, ref others @ ..] => {
            output::note(format_args!(
                "note: showing {first}; it is also in {}, which --cluster chooses",
                others.join(", ")
            ));
            Ok(first.to_owned())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_value_of_a_flag_is_not_taken_for_the_pod() {
        for (line, expected) in [
            ("-c proxy --tail 5 -f web-0 app -n shop", ["shop", "", "web-0"]),
            ("--namespace=shop --tail=-1 deploy/web", ["shop", "", "deploy/web"]),
            ("-nshop -l app=web", ["shop", "app=web", ""]),
            ("-l=app=web -p", ["", "app=web", ""]),
            ("é", ["", "", "é"]),
        ] {
            let Wanted { namespace, selector, object } =
                wanted(&line.split(' ').map(OsString::from).collect::<Vec<_>>());
            assert_eq!([namespace, selector, object], expected, "{line}");
        }
    }
}
