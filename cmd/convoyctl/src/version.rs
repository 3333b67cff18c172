//! `convoyctl version`.

use std::env::consts::{ARCH, OS};

/// In karmadactl's form, from which scripts take `GitVersion`.
pub fn run() -> anyhow::Result<()> {
    let name = crate::program::name();
    let version = env!("CARGO_PKG_VERSION");
    crate::output::print(format_args!(
        r#"{name} version: version.Info{{GitVersion:"v{version}", GoVersion:"", Compiler:"rustc", Platform:"{OS}/{ARCH}"}}"#
    ))
}
