//! Finds a workload's claims in the member, protects them before it shrinks or goes, and takes them back when it
//! returns. Claims are listed only for a workload that may have some, or that is being removed; none is watched.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use convoy_api::loose::text;
use convoy_api::{BoundClaims, Metadata, RemovalCause, TemplateId, Work, keys};
use convoy_runtime::{Delete, Error, Key, Priority, Resource};
use convoy_storage::{ClaimFate, ClaimSources, is_bound, leftover_patch, take_back_patch};
use convoy_storage_client::{MemberApi, Owners, claims};
use k8s_openapi::api::core::v1::Namespace;
use serde_json::Value;

use crate::Member;

/// While a copy is held, someone may delete its claims, and nothing would tell of that.
const HELD_RECHECK: Duration = Duration::from_secs(30);
/// Finding a custom resource's claims lists the pods of its namespace, so a busy status must not do that each time.
const CUSTOM_KIND_PAUSE: Duration = Duration::from_secs(30);
const TAKE_BACK_RETRY: Duration = Duration::from_secs(2);

/// How the status that is about to be written differs from the stored one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum News {
    None,
    /// Only the object's own status differs.
    Status,
    /// The Work's generation, a condition or the object's health differs.
    Standing,
}

fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

impl Member {
    /// The `claims` of a Work's status. `object` is the member's, or the manifest if the member has none.
    pub(crate) async fn bound_claims(
        &self,
        work: &Work,
        object: &Value,
        news: News,
    ) -> Result<Option<BoundClaims>, Error> {
        let (sources, key) = (ClaimSources::of(object), Key::of(&work.metadata));
        if !self.is_guarded() || !sources.may_have_claims() || !convoy_work::render::belongs_to_binding(work) {
            return Ok(None);
        }
        let (stored, is_held) = (work.reported().and_then(|it| it.claims.clone()), work.hold_mark().is_some());
        let is_due = if !sources.is_namespaced {
            // That takes a list across all namespaces, so it waits until a move asks.
            !work.spec.confirm.is_empty() && (news == News::Standing || is_held)
        } else if stored.is_none() || news == News::Standing || is_held {
            true
        } else if sources.is_custom {
            self.is_reading_due(&key, news)
        } else {
            news == News::Status
        };
        if !is_due {
            return Ok(stored);
        }
        if sources.is_custom {
            self.claims_read.insert(key.clone(), (Instant::now(), false));
        }
        let bound = self.read_bound_claims(&sources, object).await?;
        if is_held && bound.count > 0 {
            self.queues.report.add_after(key, Priority::Resync, HELD_RECHECK);
        }
        Ok(Some(bound))
    }

    /// A reading that is put off is made up for when the pause is over.
    fn is_reading_due(&self, key: &Key, news: News) -> bool {
        let Some(mut entry) = self.claims_read.get_mut(key) else { return news == News::Status };
        let (read_at, is_owed) = &mut *entry;
        *is_owed |= news == News::Status;
        let rest = CUSTOM_KIND_PAUSE.saturating_sub(read_at.elapsed());
        if *is_owed && !rest.is_zero() {
            self.queues.report.add_after(key.clone(), Priority::Resync, rest);
        }
        *is_owed && rest.is_zero()
    }

    async fn read_bound_claims(&self, sources: &ClaimSources, object: &Value) -> Result<BoundClaims, Error> {
        let (catalog, meta) = (self.objects.discovery.catalog(), &object["metadata"]);
        let (member, namespace) =
            (MemberApi { client: &self.objects.client, catalog: &catalog }, text(&meta["namespace"]));
        let mut all = member.client.list(&claims().collection(namespace), "").await?;
        all.retain(is_bound);
        let mut operated = BTreeSet::new();
        if sources.is_custom && !all.is_empty() {
            let (mut owners, uid) = (Owners::new(member), text(&meta["uid"]));
            let pods = if sources.is_namespaced { member.pods_with_claims(namespace).await? } else { Vec::new() };
            for (pod, mounted) in pods {
                if owners.lineage(&pod).await?.includes(uid) {
                    operated.extend(mounted);
                }
            }
            for claim in &all {
                if !operated.contains(name_of(claim)) && owners.lineage(claim).await?.includes(uid) {
                    operated.insert(name_of(claim).to_owned());
                }
            }
        }
        Ok(sources.bound(&all, |claim| operated.contains(name_of(claim))))
    }

    /// To be called before `object` is deleted. Any object can own a claim, so this is done for every kind.
    pub(crate) async fn keep_claims_of(
        &self,
        work_name: &str,
        object: &Value,
        cause: Option<RemovalCause>,
    ) -> Result<(), Error> {
        let (sources, id) = (ClaimSources::of(object), TemplateId::of(object));
        if !sources.is_namespaced && !sources.is_custom {
            return Ok(());
        }
        let catalog = self.objects.discovery.catalog();
        let member = MemberApi { client: &self.objects.client, catalog: &catalog };
        let all = match member.client.list_metadata(&claims().collection(&id.namespace), "").await {
            // A token with fewer rights must still be able to remove what has no volumes.
            Err(error) if error.code() == Some(403) && !sources.may_have_claims() => return Ok(()),
            listed => listed?,
        };
        let reason = match cause {
            Some(RemovalCause::TemplateDeleted) => format!("{} {} was deleted", id.kind, id.name),
            Some(RemovalCause::ScaledDown) => format!("{} {} was scaled down", id.kind, id.name),
            None => format!("{} {} was taken out of the cluster", id.kind, id.name),
        };
        let mut owners = Owners::new(member);
        for claim in &all {
            let is_owned = owners.lineage(claim).await?.includes(text(&object["metadata"]["uid"]));
            match sources.fate(claim, is_owned, cause) {
                ClaimFate::Keep => self.keep_claim(claim, sources.has_deleting_policy(), work_name, &reason).await?,
                ClaimFate::Delete => {
                    let meta = serde_json::from_value(claim["metadata"].clone())?;
                    member.client.delete(&claims(), Delete::SameObject(&meta)).await?;
                }
                ClaimFate::Ignore => {}
            }
        }
        Ok(())
    }

    /// To be called before the member's object, `live`, is replaced by `merged`. Only the user's own scaling may set
    /// off `whenScaled: Delete`: not a move, and not the repair of a count that someone raised in the member.
    pub(crate) async fn keep_claims_of_leaving_replicas(
        &self,
        work: &Work,
        live: &Value,
        merged: &Value,
        is_repair: bool,
    ) -> Result<(), Error> {
        if !self.is_guarded() || live["spec"]["volumeClaimTemplates"].is_null() {
            return Ok(());
        }
        let (sources, remaining, id) =
            (ClaimSources::of(live), ClaimSources::of(merged).replicas, TemplateId::of(live));
        let Some(leaving) = sources.moved_replicas(remaining, work.scaling_mark(), is_repair) else { return Ok(()) };
        let may_gain_owner = sources.has_deleting_policy() || ClaimSources::of(merged).has_deleting_policy();
        let reason = format!("its replica of {} {} was taken out of the cluster", id.kind, id.name);
        for claim in self.objects.client.list_metadata(&claims().collection(&id.namespace), "").await? {
            if sources.index_of(name_of(&claim)).is_some_and(|index| leaving.contains(&index)) {
                self.keep_claim(&claim, may_gain_owner, work.metadata.name(), &reason).await?;
            }
        }
        Ok(())
    }

    async fn keep_claim(
        &self,
        claim: &Value,
        may_gain_owner: bool,
        work_name: &str,
        reason: &str,
    ) -> Result<(), Error> {
        let (client, key) = (&self.objects.client, Key::in_json(claim));
        let namespace = client.get(&Resource::of::<Namespace>(), &Key::new("", &key.namespace)).await?;
        let Some(patch) =
            namespace.and_then(|it| leftover_patch(claim, it.meta.uid(), may_gain_owner, work_name, reason))
        else {
            return Ok(());
        };
        let patched = client.patch(&claims(), &key, "", &patch).await;
        self.inventory.note_marked();
        patched.map(drop)
    }

    /// Unmarks the claims that this Work once left and now uses again. Returns whether none is still to be unmarked.
    pub(crate) async fn take_back_claims(&self, work: &Work) -> Result<bool, Error> {
        if !self.is_guarded() || self.inventory.is_known_empty() {
            return Ok(true);
        }
        let manifest = work.spec.workload.manifests.first().and_then(|json| json.parse().ok()).unwrap_or_default();
        let sources = ClaimSources::of(&manifest);
        if !sources.has_templates() && !sources.is_custom {
            return Ok(true);
        }
        let (catalog, collection) =
            (self.objects.discovery.catalog(), claims().collection(text(&manifest["metadata"]["namespace"])));
        let member = MemberApi { client: &self.objects.client, catalog: &catalog };
        let (mut owners, mut is_done) = (Owners::new(member), true);
        for claim in member.client.list_metadata(&collection, keys::LEFTOVER).await? {
            if !sources.takes_back(&claim, work.metadata.name()) {
                continue;
            }
            // Without its guard, the claim would still go with its earlier workload, or with a pod that is ending.
            let lineage = owners.lineage(&claim).await?;
            if lineage.is_broken || lineage.owners.iter().any(|(kind, _)| kind == "Pod") {
                self.queues.apply.add_after(Key::of(&work.metadata), Priority::Resync, TAKE_BACK_RETRY);
                is_done = false;
                continue;
            }
            member.client.patch(&claims(), &Key::in_json(&claim), "", &take_back_patch(&claim)).await?;
            self.inventory.wake();
        }
        Ok(is_done)
    }
}
