//! Copies a member's object to the hub, under a policy that keeps it where and as it is.
//!
//! Nothing is written to the member. The policy is created first and the object last: no other policy claims the
//! object meanwhile, and a promotion that was cut short is finished by running it again.

use crate::get::{ClusterClient, Kinds};
use convoy_api::{GroupVersionKind, Metadata, ObjectMeta, TemplateId};
use convoy_runtime::{Key, Resource};
use serde_json::Value;

use crate::promote::policy::{policy, widest_scope};
use crate::promote::{Error, dependencies, rivals, template};

pub struct Promotion {
    pub cluster: String,
    /// The resource type, in any form that kubectl accepts.
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub with_dependencies: bool,
    pub with_policy: bool,
    pub policy_name: Option<String>,
}

pub struct Plan {
    cluster: String,
    pub object: TemplateId,
    /// The dependencies, and last the object.
    pub templates: Vec<Value>,
    pub policy: Option<Value>,
    pub warnings: Vec<String>,
    /// The dependencies, as the member has them.
    live: Vec<Value>,
}

impl Promotion {
    /// Reads the member's object and plans its promotion. `config` is the hub's kubeconfig.
    pub async fn plan(
        &self,
        config: &kube::Config,
        hub: &ClusterClient,
        member: &ClusterClient,
    ) -> Result<Plan, Error> {
        let kinds = member.kinds().await.map_err(member.failed("discover the APIs"))?;
        let resource = kinds
            .named(&self.kind)
            .ok_or_else(|| Error::UnknownKind { server: member.to_string(), kind: self.kind.clone() })?;
        let id = TemplateId::new(
            &resource.api_version,
            &resource.kind,
            if resource.namespaced { &self.namespace } else { "" },
            &self.name,
        );
        let found = member
            .get(resource, &Key::new(&id.namespace, &id.name))
            .await
            .map_err(member.failed(format!("read {id}")))?;
        let found = found.filter(|found| TemplateId::of(found) == id);
        let found = found.ok_or_else(|| Error::NotFound { server: member.to_string(), object: id.to_string() })?;
        let mut warnings =
            judge(&id, &resource.gvk(), &serde_json::from_value(found["metadata"].clone()).unwrap_or_default())?;

        let object = template::from_live(found);
        let mut live = Vec::new();
        if self.with_dependencies && !resource.namespaced {
            warnings
                .push("--dependencies has no effect: only a namespaced object's dependencies are propagated".into());
        } else if self.with_dependencies {
            live = dependencies::find((hub, config), (member, &kinds), &object, &mut warnings).await?;
        }
        let policy = self.with_policy.then(|| self.policy(&resource.api_version, &id));
        let templates = live.iter().cloned().map(template::from_live).chain([object]).collect();
        Ok(Plan { cluster: self.cluster.clone(), object: id, templates, policy, warnings, live })
    }

    fn policy(&self, api_version: &str, id: &TemplateId) -> Value {
        let mut policy = policy(api_version, id, std::slice::from_ref(&self.cluster));
        if let Some(name) = &self.policy_name {
            policy["metadata"]["name"] = name.as_str().into();
        }
        policy["spec"]["conflictResolution"] = "Overwrite".into();
        policy["spec"]["preserveResourcesOnDeletion"] = true.into();
        if self.with_dependencies {
            policy["spec"]["propagateDeps"] = true.into();
        }
        policy
    }
}

/// Fails if the object cannot become a template. Otherwise returns warnings about promoting it.
fn judge(id: &TemplateId, kind: &GroupVersionKind, meta: &ObjectMeta) -> Result<Vec<String>, Error> {
    if meta.is_terminating() {
        return Err(Error::Terminating(id.to_string()));
    }
    if widest_scope().skips(kind, meta) {
        return Err(Error::NotATemplate(id.to_string()));
    }
    let owners = meta.owner_references.iter().flatten().filter(|owner| owner.controller == Some(true));
    let owned = owners.map(|owner| {
        format!("{} {} controls {id} in the member, and may undo the hub's changes", owner.kind, owner.name)
    });
    let skipped = id
        .namespace
        .starts_with("kube-")
        .then(|| format!("by default the hub propagates nothing in namespace {}", id.namespace));
    Ok(owned.chain(skipped).collect())
}

fn resource_of<'a>(kinds: &'a Kinds, object: &Value) -> Result<&'a Resource, Error> {
    let [api_version, kind] = ["apiVersion", "kind"].map(|field| object[field].as_str().unwrap_or_default());
    kinds
        .exactly(api_version, kind)
        .ok_or_else(|| Error::NotServed { api_version: api_version.into(), kind: kind.into() })
}

/// Whether `stored` has all that `wanted` has. The rest is the server's defaults.
fn covers(stored: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields.iter().all(|(field, value)| covers(&stored[field], value)),
        _ => stored == wanted,
    }
}

impl Plan {
    /// Makes every check, and then the writes. Gives false, having done nothing, if the hub has the object already.
    pub async fn carry_out(
        &mut self,
        hub: &ClusterClient,
        dry_run: bool,
        mut created: impl FnMut(&Value),
    ) -> Result<bool, Error> {
        let kinds = hub.kinds().await.map_err(hub.failed("discover the APIs"))?;
        let stored = async |object: &Value| {
            let id = TemplateId::of(object);
            let answer = hub.get(resource_of(&kinds, object)?, &Key::new(&id.namespace, &id.name)).await;
            Ok::<_, Error>(answer.map_err(hub.failed(format!("read {id}")))?)
        };
        let Some((object, dependencies)) = self.templates.split_last() else { return Ok(false) };
        if stored(object).await?.is_some() {
            return Ok(false);
        }
        let mut writes = Vec::new();
        if let Some(policy) = &self.policy {
            match stored(policy).await? {
                None => writes.push(policy),
                Some(found) if covers(&found["spec"], &policy["spec"]) => {}
                Some(_) => return Err(Error::PolicyDiffers(TemplateId::of(policy).to_string())),
            }
            rivals::ensure_claim(hub, object, policy).await?;
        }
        for (dependency, live) in dependencies.iter().zip(&self.live) {
            match stored(dependency).await? {
                None => writes.push(dependency),
                Some(found) if template::have_same_content(&found, live) => {}
                Some(_) => return Err(Error::DependencyDiffers(TemplateId::of(dependency).to_string())),
            }
        }
        writes.push(object);
        self.warnings.extend(rivals::overridden(hub, &self.cluster, &self.templates).await?);

        for write in &writes {
            self.create(hub, &kinds, write, true).await?;
        }
        for write in writes {
            if !dry_run {
                self.create(hub, &kinds, write, false).await?;
            }
            created(write);
        }
        Ok(true)
    }

    async fn create(&self, hub: &ClusterClient, kinds: &Kinds, object: &Value, dry_run: bool) -> Result<(), Error> {
        let id = TemplateId::of(object);
        match hub.create(resource_of(kinds, object)?, object, dry_run).await {
            Err(error) if error.is_not_found() && !id.namespace.is_empty() => {
                Err(Error::NoNamespace { namespace: id.namespace, cluster: self.cluster.clone() })
            }
            result => Ok(result.map_err(hub.failed(format!("create {id}")))?),
        }
    }
}
