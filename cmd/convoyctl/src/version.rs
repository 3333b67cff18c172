//! `convoyctl version`.

pub fn run() -> anyhow::Result<()> {
    crate::output::print(format_args!("{} version: v{}", crate::program::name(), env!("CARGO_PKG_VERSION")))
}
