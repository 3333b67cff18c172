//! Has kubectl print each cluster's objects with a template. Only clusters that have just answered are asked.

use convoy_ctl::get::{ClusterClient, Found, Query};
use futures::future::try_join_all;
use tokio::signal::unix::{SignalKind, signal};

use super::{Flags, Format};
use crate::hub::HubFlags;

/// Returns each cluster once: first the hub, then the members by name.
pub fn servers(found: &[(ClusterClient, Found)]) -> Vec<&ClusterClient> {
    let mut servers: Vec<_> = found.iter().map(|(server, _)| server).collect();
    servers.sort_by_key(|server| server.member_name());
    servers.dedup_by_key(|server| server.member_name());
    servers
}

/// Runs kubectl for each cluster, and returns whether the runs succeeded.
pub async fn print(
    flags: &Flags,
    hub: &HubFlags,
    config: &kube::Config,
    query: &Query,
    found: &[(ClusterClient, Found)],
) -> anyhow::Result<bool> {
    let format = if let Some(Format::Template(format)) = &flags.output { Some(format) } else { None };
    let timeout = format!("{}ms", flags.members.request_timeout.as_millis());
    let run = async |(position, server): (usize, &ClusterClient)| {
        let kubectl = (hub.kubectl().at(config, server).words(["get"]))
            .flags("output", format)
            .flags("template", &flags.template)
            .flags("allow-missing-template-keys", flags.allow_missing_template_keys.map(|it| it.to_string()))
            .flags("namespace", (!query.namespace.is_empty()).then_some(&query.namespace))
            .switch("all-namespaces", query.namespace.is_empty())
            .flags("selector", &flags.labels)
            .flags("field-selector", &flags.field_selector)
            .flags("sort-by", flags.sort_by.as_ref().map(ToString::to_string))
            .flags("request-timeout", (!flags.watches()).then_some(&timeout))
            .switch("no-headers", flags.no_headers || position > 0)
            .switch("show-managed-fields", flags.show_managed_fields)
            // An object that exists in no cluster has been reported already, so kubectl need not report it again.
            .switch("ignore-not-found", query.wanted.iter().any(|it| it.name.is_some()))
            .switch("watch", flags.watch)
            .switch("watch-only", flags.watch_only)
            .switch("output-watch-events", flags.output_watch_events);
        anyhow::Ok(kubectl.words(["--"]).words(&flags.words).run(&[]).await?.success())
    };
    let runs = servers(found).into_iter().enumerate().map(run);
    if flags.watches() {
        // Handle SIGTERM by returning, which drops the futures and so kills the kubectl processes too.
        let mut terminated = signal(SignalKind::terminate())?;
        return tokio::select! {
            _ = terminated.recv() => Ok(false),
            outcomes = try_join_all(runs) => Ok(outcomes?.contains(&true)),
        };
    }
    let mut succeeded = true;
    for run in runs {
        succeeded &= run.await?;
    }
    Ok(succeeded)
}
