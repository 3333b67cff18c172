//! `convoyctl version`.

pub fn run() -> anyhow::Result<()> {
    crate::output::print(concat!("convoyctl version: v", env!("CARGO_PKG_VERSION")))
}
