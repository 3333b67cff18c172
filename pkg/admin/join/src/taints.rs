//! Edits a Cluster's taints, as `cordon`, `uncordon` and `taint` do.

use std::str::FromStr;

use convoy_api::{Cluster, Taint, keys};
use kube::Config;
use serde_json::json;

use crate::Error;
use crate::server::Server;

const EFFECTS: [&str; 2] = ["NoSchedule", "NoExecute"];

/// How often to try an update. The hub writes each Cluster's status every few seconds, so a conflict is normal, but
/// this many in a row are not.
const ATTEMPTS: usize = 20;

/// `KEY[=VALUE]:EFFECT` adds a taint. `KEY[=VALUE]:EFFECT-` removes it, and `KEY-` all that have the key.
#[derive(Clone, Debug, PartialEq)]
pub enum TaintEdit {
    Add(Taint),
    Remove(Taint),
}

impl FromStr for TaintEdit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let removed = text.strip_suffix('-');
        let (pair, effect) = removed.unwrap_or(text).split_once(':').unwrap_or((removed.unwrap_or(text), ""));
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        if key.is_empty() || !EFFECTS.contains(&effect) && removed != Some(key) {
            return Err(Error::InvalidTaint(text.to_owned()));
        }
        let taint = Taint { key: key.to_owned(), value: value.to_owned(), effect: effect.to_owned(), time_added: None };
        Ok(if removed.is_some() { Self::Remove(taint) } else { Self::Add(taint) })
    }
}

impl TaintEdit {
    fn taint(&self) -> &Taint {
        let (Self::Add(taint) | Self::Remove(taint)) = self;
        taint
    }
}

/// Whether two taints have the same key and effect. An empty effect matches every effect.
fn overlap(a: &Taint, b: &Taint) -> bool {
    a.key == b.key && (a.effect == b.effect || a.effect.is_empty() || b.effect.is_empty())
}

/// One cluster's taints. With `dry_run`, the hub checks each change and stores none.
pub struct Taints {
    pub cluster: String,
    pub dry_run: bool,
}

impl Taints {
    /// Returns whether the taints changed.
    pub async fn set_cordoned(&self, hub: Config, cordoned: bool) -> Result<bool, Error> {
        let cordon = Taint { key: keys::TAINT_UNSCHEDULABLE.into(), effect: EFFECTS[0].into(), ..Taint::default() };
        self.update(hub, |taints| {
            if !cordoned {
                taints.retain(|taint| !overlap(taint, &cordon));
            } else if !taints.iter().any(|taint| overlap(taint, &cordon)) {
                taints.push(cordon.clone());
            }
            Ok(())
        })
        .await
    }

    /// Makes all the edits or none.
    pub async fn edit(&self, hub: Config, edits: &[TaintEdit], overwrite: bool) -> Result<(), Error> {
        self.update(hub, |taints| self.apply(taints, edits, overwrite)).await.map(drop)
    }

    fn apply(&self, taints: &mut Vec<Taint>, edits: &[TaintEdit], overwrite: bool) -> Result<(), Error> {
        for (index, edit) in edits.iter().enumerate() {
            let cluster = self.cluster.clone();
            let named = edit.taint();
            if edits[..index].iter().any(|earlier| overlap(earlier.taint(), named)) {
                return Err(Error::TaintRepeated(named.key.clone()));
            }
            match (edit, taints.iter_mut().find(|taint| overlap(taint, named))) {
                (TaintEdit::Add(_), None) => taints.push(named.clone()),
                (TaintEdit::Add(_), Some(present)) if overwrite => present.value.clone_from(&named.value),
                (TaintEdit::Add(_), Some(_)) => return Err(Error::TaintExists { cluster, key: named.key.clone() }),
                (TaintEdit::Remove(_), Some(_)) => taints.retain(|taint| !overlap(taint, named)),
                (TaintEdit::Remove(_), None) => {
                    let taint = format!("{}:{}", named.key, named.effect).trim_end_matches(':').to_owned();
                    return Err(Error::TaintNotFound { cluster, taint });
                }
            }
        }
        Ok(())
    }

    /// The write is guarded by the resource version, so a taint that another adds meanwhile is never lost.
    async fn update(&self, hub: Config, change: impl Fn(&mut Vec<Taint>) -> Result<(), Error>) -> Result<bool, Error> {
        let hub = Server::new("hub", hub)?;
        let cluster = hub.object::<Cluster>("", &self.cluster);
        let mut attempts = 1;
        loop {
            let listed = hub.clusters().await?.into_iter().find(|it| it.metadata.name.as_ref() == Some(&self.cluster));
            let live = listed.ok_or_else(|| Error::NotJoined(self.cluster.clone()))?;
            let before = serde_json::from_value::<Option<Vec<Taint>>>(live.data["spec"]["taints"].clone());
            let before = before.map_err(|_| Error::UnreadableTaints(self.cluster.clone()))?.unwrap_or_default();
            let mut taints = before.clone();
            change(&mut taints)?;
            if taints == before {
                return Ok(false);
            }
            let patch =
                json!({"metadata": {"resourceVersion": live.metadata.resource_version}, "spec": {"taints": taints}});
            match cluster.try_patch(&patch, self.dry_run).await {
                Err(error) if error.code() == Some(409) && attempts < ATTEMPTS => attempts += 1,
                done => return done.map(|()| true),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(present: &str, edits: &str, overwrite: bool) -> Result<String, String> {
        let parse = |list: &str| list.split_whitespace().map(str::parse).collect::<Result<Vec<TaintEdit>, _>>();
        let mut taints = parse(present).unwrap().iter().map(|edit| edit.taint().clone()).collect();
        let east = Taints { cluster: "east".into(), dry_run: false };
        parse(edits).and_then(|edits| east.apply(&mut taints, &edits, overwrite)).map_err(|error| error.to_string())?;
        Ok(taints.iter().map(|it| format!("{}={}:{}", it.key, it.value, it.effect)).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn taints_are_known_by_key_and_effect() {
        let both = "gpu=a:NoSchedule gpu=b:NoExecute";
        assert_eq!(edited("gpu=a:NoSchedule", "gpu=b:NoExecute", false).unwrap(), both);
        assert_eq!(edited(both, "gpu:NoSchedule-", false).unwrap(), "gpu=b:NoExecute");
        assert_eq!(edited(both, "gpu- old:NoSchedule", false).unwrap(), "old=:NoSchedule");
        assert_eq!(edited(both, "gpu=c:NoSchedule", true).unwrap(), "gpu=c:NoSchedule gpu=b:NoExecute");
    }

    #[test]
    fn an_edit_that_cannot_be_meant_is_refused() {
        for (edits, message) in [
            ("gpu=b:NoSchedule", "--overwrite is false"),
            ("gpu:NoExecute-", "taint \"gpu:NoExecute\" not found"),
            ("ssd:NoSchedule ssd-", "more than once"),
            ("ssd=x", "KEY[=VALUE]:EFFECT"),
            ("ssd=x-", "KEY[=VALUE]:EFFECT"),
            ("ssd:PreferNoSchedule", "NoSchedule or NoExecute"),
            (":NoSchedule", "KEY[=VALUE]:EFFECT"),
        ] {
            let error = edited("gpu=a:NoSchedule", edits, false).unwrap_err();
            assert!(error.contains(message), "{edits}: {error}");
        }
    }
}
