#!/usr/bin/env bash
# As RUSTC_WORKSPACE_WRAPPER, this lints each crate of the workspace while it is built. `cargo clippy` would compile
# every crate and dependency a second time.
exec clippy-driver "$@" --deny warnings
