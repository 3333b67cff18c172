//! ConfigMaps that no policy selects, beside one that is propagated.

use convoy_test::objects::{config_map, policy, with};
use convoy_test::{Federation, MEMBERS, json};

use crate::burst::restart;
use crate::meter::{Use, until_quiet};
use crate::report::{Figures, side_by_side};
use crate::workload::{bare_federation_flags, submit};

pub fn run(count: usize) {
    let fed = Federation::start(&bare_federation_flags());
    let ns = &fed.namespace("unrelated");
    let prices = config_map(ns, "prices");
    fed.hub.create(&[&policy(ns, "one", &[&prices], &json!({})), &prices]);
    fed.until_in(&prices, &MEMBERS);
    let measure = |count: usize| -> Figures {
        let other = |n| with(&config_map(ns, &format!("other-{n}")), &json!({"data": {"text": "x".repeat(500)}}));
        let before = Use::of_hub(&fed);
        std::thread::scope(|scope| {
            scope.spawn(|| submit(&fed.members[0], count, other));
            submit(&fed.hub, count, other);
        });
        until_quiet(|| fed.hub.writes());
        let (running, loading) = (Use::of_hub(&fed), restart(&fed));
        until_quiet(|| fed.hub.writes());
        let restarted = Use::of_hub(&fed);
        vec![
            ("Hub CPU while they are created, s", (running.cpu_ms - before.cpu_ms) / 1e3),
            ("Memory, MiB", running.mib),
            ("Restart: until the caches are loaded, s", loading.as_secs_f64()),
            ("Restart: hub CPU, s", restarted.cpu_ms / 1e3),
            ("Restart: memory, MiB", restarted.mib),
        ]
    };
    side_by_side("Unrelated ConfigMaps, on real servers", [0, count], [0, count].map(measure));
}
