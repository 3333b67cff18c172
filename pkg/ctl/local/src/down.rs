//! Ends a federation's processes, and no others.

use std::time::Duration;

use futures::future::try_join_all;

use crate::commands::REPLICAS;
use crate::directory::Pids;
use crate::{Directory, Error, process};

/// Time for the hub to give up its lease, so that the next one need not wait for it.
pub const HUB_GRACE: Duration = Duration::from_secs(5);
const ETCD_GRACE: Duration = Duration::from_secs(5);

/// With `purge`, the federation's files go too, and the directory if that empties it.
pub async fn down(directory: &Directory, purge: bool) -> Result<(), Error> {
    let state = directory.state()?;
    let _lock = directory.lock()?;
    let mut pids = directory.pids()?;
    let hub = REPLICAS.into_iter().filter_map(|name| pids.remove_entry(name)).collect();
    let (stores, stateless) = pids.into_iter().partition(|(name, _)| name.ends_with("-etcd"));
    // API servers get no grace period. They have nothing to save, and would spend up to a minute draining their
    // watches.
    let stages: [(Pids, _); 3] = [(hub, HUB_GRACE), (stateless, Duration::ZERO), (stores, ETCD_GRACE)];
    for (stage, grace) in stages {
        try_join_all(stage.iter().map(|(name, &pid)| process::end(directory, name, pid, grace))).await?;
    }
    if purge {
        directory.erase(&state)?;
        directory.remove_if_empty()
    } else {
        directory.save_pids(&Pids::new())
    }
}
