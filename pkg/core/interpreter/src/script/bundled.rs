//! The scripts that ship with Convoy, each compiled when its kind is first asked about.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, OnceLock};

use crate::thirdparty::{BUNDLES, Bundle};
use convoy_api::{InterpreterOperation, split_api_version};

use super::Program;

static BY_KIND: LazyLock<HashMap<&str, Vec<Bundled>>> = LazyLock::new(|| {
    let mut by_kind = HashMap::<_, Vec<_>>::new();
    for bundle in BUNDLES {
        by_kind.entry(bundle.kind).or_default().push(Bundled { bundle, compiled: OnceLock::new() });
    }
    by_kind
});

pub struct Bundled {
    bundle: &'static Bundle,
    compiled: OnceLock<[Arc<Program>; 1]>,
}

pub fn find(api_version: &str, kind: &str, operation: InterpreterOperation) -> Option<&'static Bundled> {
    let (group, version) = split_api_version(api_version);
    BY_KIND.get(kind)?.iter().find(|Bundled { bundle, .. }| {
        bundle.group == group && bundle.versions.contains(&version) && bundle.functions.contains(&operation.function())
    })
}

impl Bundled {
    pub fn programs(&self) -> &[Arc<Program>] {
        let Bundle { group, kind, source, .. } = self.bundle;
        self.compiled
            .get_or_init(|| [Arc::new(Program::compile(format!("the bundled rules for {kind}.{group}"), source))])
    }
}
