//! The Lua rules that Convoy ships for well-known custom kinds. This crate only holds the text.

/// The rules of one kind.
#[derive(Debug)]
pub struct Bundle {
    pub group: &'static str,
    pub versions: &'static [&'static str],
    pub kind: &'static str,
    /// A script that defines each of `functions` as a global.
    pub source: &'static str,
    /// Named as in a ResourceInterpreterCustomization: `GetReplicas`, `InterpretHealth` and so on.
    pub functions: &'static [&'static str],
}

pub const BUNDLES: &[Bundle] = &[Bundle {
    group: "apps.kruise.io",
    versions: &["v1alpha1"],
    kind: "CloneSet",
    source: include_str!("../lua/kinds/kruise/clone_set.lua"),
    functions: &["GetReplicas"],
}];

/// The helpers that the scripts share: the name that `require` takes, and the source.
pub const MODULES: &[(&str, &str)] = &[("convoy.fields", include_str!("../lua/convoy/fields.lua"))];
