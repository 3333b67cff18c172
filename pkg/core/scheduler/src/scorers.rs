//! Scorers, whose summed scores order the candidates. To add one, implement [`Scorer`] and list it in [`SCORERS`].

use crate::Request;
use crate::candidate::Prospect;
use crate::filters::Plugin;

pub(crate) trait Scorer {
    /// From 0 to 100.
    fn score(&self, prospect: &Prospect<'_>) -> i64;
}

type Build = for<'a> fn(&Request<'a>) -> Box<dyn Scorer + 'a>;

pub(crate) const LOCALITY: &str = "ClusterLocality";

/// [`crate::outcome`] relies on a current cluster scoring higher than any other.
pub(crate) static SCORERS: &[Plugin<Build>] = &[Plugin { name: LOCALITY, build: |_| Box::new(Locality) }];

/// Prefers the clusters that already have the workload.
struct Locality;

impl Scorer for Locality {
    fn score(&self, prospect: &Prospect<'_>) -> i64 {
        if prospect.is_current { 100 } else { 0 }
    }
}
