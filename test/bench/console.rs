//! The console's answers, on a hub that has many workloads.

use std::time::Instant;

use convoy_test::{Federation, Value, console, within};
use http::Method;

use crate::meter::{PATIENCE, Use};
use crate::report::Figures;

const TRIES: usize = 21;

pub fn measure(fed: &Federation, workload: &Value) -> Figures {
    let started = Instant::now();
    let (process, link) = console(&fed.hub.kubeconfig, &[]);
    let (address, token) = link.split_once("/#token=").unwrap();
    let server = fed.hub.at(address).with_token(token);
    let ask = |path: &str| server.call(Method::GET, path, &Value::Null).unwrap();
    within(PATIENCE, "the console", true, || ask("/api/view?list=workloads")["freshness"]["isLoaded"].take());
    let loading = started.elapsed().as_secs_f64();
    let median = |path: &str| {
        let mut times = [(); TRIES].map(|()| (Instant::now(), ask(path)).0.elapsed());
        times.sort();
        times[TRIES / 2].as_secs_f64() * 1e3
    };
    let convoy_api::TemplateId { namespace, name, .. } = convoy_api::TemplateId::of(workload);
    vec![
        ("Console: until the first page, s", loading),
        ("Console: a page, median, ms", median("/api/view?list=workloads&page=3")),
        ("Console: a filtered page, median, ms", median(&format!("/api/view?list=workloads&filter={name}"))),
        (
            "Console: one workload, median, ms",
            median(&format!("/api/why?group=apps&kind=Deployment&namespace={namespace}&name={name}")),
        ),
        ("Console: memory, MiB", Use::of(process.0.id()).mib),
    ]
}
