//! Gauges of how long something has waited. They are read at each scrape, so they rise also while a task is stuck.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{GaugeVec, Opts};

pub(crate) trait Aging: Send + Sync {
    fn since(&self) -> Option<Instant>;
}

type Tracked = (String, Weak<dyn Aging>);

/// For each value of one label, the greatest age.
#[derive(Clone)]
pub(crate) struct Ages {
    gauge: GaugeVec,
    tracked: Arc<Mutex<Vec<Tracked>>>,
}

impl Ages {
    pub fn new(name: &str, help: &str, label: &str) -> Self {
        let gauge = GaugeVec::new(Opts::new(name, help), &[label]).expect("a valid metric");
        let ages = Self { gauge, tracked: Arc::default() };
        prometheus::register(Box::new(ages.clone())).expect("a unique metric");
        ages
    }

    /// Reports the age of `subject` under this label, until `subject` is dropped.
    pub fn track<T: Aging + 'static>(&self, label: &str, subject: &Arc<T>) {
        let mut tracked = self.tracked.lock();
        if tracked.len() == tracked.capacity() {
            tracked.retain(|(_, subject)| subject.strong_count() > 0);
        }
        tracked.push((label.to_owned(), Arc::<T>::downgrade(subject)));
    }
}

impl Collector for Ages {
    fn desc(&self) -> Vec<&Desc> {
        self.gauge.desc()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let tracked = self.tracked.lock();
        let mut oldest = HashMap::<&str, Duration>::new();
        for (label, subject) in tracked.iter().filter_map(|(label, subject)| Some((label, subject.upgrade()?))) {
            let age = oldest.entry(label).or_default();
            *age = subject.since().map_or(*age, |since| since.elapsed().max(*age));
        }
        self.gauge.reset();
        for (label, age) in oldest {
            self.gauge.with_label_values(&[label]).set(age.as_secs_f64());
        }
        self.gauge.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Aging for Option<Instant> {
        fn since(&self) -> Option<Instant> {
            *self
        }
    }

    #[test]
    fn a_label_shows_its_oldest_subject_for_as_long_as_that_exists() {
        let ages = Ages::new("test_age_seconds", "For a test", "name");
        let (idle, stuck) = (Arc::new(None), Arc::new(Instant::now().checked_sub(Duration::from_secs(5))));
        let read = || ages.collect()[0].get_metric().iter().map(|it| it.get_gauge().get_value()).sum::<f64>();
        ages.track("queue", &stuck);
        ages.track("queue", &idle);
        assert!(read() >= 5.0);
        drop(stuck);
        assert!(read() <= 0.0);
    }
}
