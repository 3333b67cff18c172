//! Karmada's addons. The hub has them all built in, so each is a few of its flags.

use serde_json::Value;

pub struct Addon {
    pub name: &'static str,
    /// Switches of the hub, and the value of each that enables the addon.
    switches: &'static [(&'static str, bool)],
}

/// Estimates are on without this flag, but the descheduler runs only with it.
const ESTIMATOR: (&str, bool) = ("--enable-scheduler-estimator", true);

pub const ALL: [Addon; 4] = [
    Addon { name: "karmada-descheduler", switches: &[("--disable-descheduler", false), ESTIMATOR] },
    Addon { name: "karmada-metrics-adapter", switches: &[] },
    Addon { name: "karmada-scheduler-estimator", switches: &[ESTIMATOR] },
    Addon { name: "karmada-search", switches: &[("--disable-search", false), ("--disable-proxy", false)] },
];

impl Addon {
    pub fn can_be_disabled(&self) -> bool {
        !self.switches.is_empty()
    }

    pub fn is_enabled(&self, flags: &[Value]) -> bool {
        let is_default = self.switches == [ESTIMATOR];
        self.switches
            .iter()
            .all(|(name, on)| flags.iter().rev().find_map(|it| setting(it, name)).unwrap_or(is_default) == *on)
    }

    /// Edits the hub's flags to enable or disable the addon. Disabling another addon leaves the estimator on.
    pub fn switch(&self, flags: &mut Vec<Value>, enabled: bool) {
        let own = self.switches.iter().filter(|switch| enabled || **switch != ESTIMATOR || self.switches.len() == 1);
        for (name, on) in own {
            flags.retain(|flag| setting(flag, name).is_none());
            if *on == enabled {
                flags.push(Value::from(*name));
            } else if *on {
                flags.push(format!("{name}=false").into());
            }
        }
    }
}

/// The flags of a running hub that belong to addons.
pub fn chosen(flags: &[Value]) -> Vec<Value> {
    let is_chosen =
        |flag: &&Value| ALL.iter().flat_map(|it| it.switches).any(|(name, _)| setting(flag, name).is_some());
    flags.iter().filter(is_chosen).cloned().collect()
}

fn setting(flag: &Value, name: &str) -> Option<bool> {
    match flag.as_str()?.strip_prefix(name)? {
        "" | "=true" => Some(true),
        "=false" => Some(false),
        _ => None,
    }
}
