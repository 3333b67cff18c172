//! Finds what Convoy has kept in members, and agents that cannot keep anything.

use convoy_api::{Cluster, Metadata};
use convoy_runtime::{Client, Error};

use crate::doctor::Problems;

const MOST_NAMED: usize = 3;

pub(crate) async fn all(hub: &Client, problems: &mut Problems) -> Result<(), Error> {
    let clusters = crate::doctor::hub::clusters(hub).await?;
    for cluster in clusters.into_iter().filter_map(|cluster| serde_json::from_value::<Cluster>(cluster).ok()) {
        let name = cluster.metadata.name();
        if cluster.has_unguarded_agent() {
            let message =
                format!("the agent of {name} does not report leftovers, so none of its namespaces is removed");
            problems.warning(message, "upgrade it, and leave its gate SafeRemoval on");
        }
        let leftovers = cluster.status.as_ref().and_then(|status| status.leftovers.as_ref());
        if let Some(leftovers) = leftovers.filter(|leftovers| leftovers.count > 0) {
            let named: Vec<_> = leftovers.objects.iter().take(MOST_NAMED).map(ToString::to_string).collect();
            let message = format!("{name} has {}, such as {}", leftovers.count, named.join(", "));
            problems.warning(message, format!("see `convoyctl leftovers {name}`, and delete those that nobody needs"));
        }
    }
    Ok(())
}
