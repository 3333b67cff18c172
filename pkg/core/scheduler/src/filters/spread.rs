//! Refuses a cluster that belongs to no group of a spread constraint.

use super::{Filter, Prospect, Refusal, Request};
use crate::spread::{Constraints, Dimension};

pub(super) struct HasGroups<'a>(Constraints<'a>);

impl<'a> HasGroups<'a> {
    pub fn new(request: &Request<'a>) -> Self {
        Self(Constraints::of(request.placement()))
    }
}

impl Filter for HasGroups<'_> {
    fn refusal(&self, prospect: &Prospect<'_>) -> Option<Refusal> {
        let (missing, _) = self.0.groups.iter().find(|(by, _)| by.groups_of(prospect.cluster).is_empty())?;
        Some(match missing {
            Dimension::Provider => Refusal::NoProvider,
            Dimension::Region => Refusal::NoRegion,
            Dimension::Zone => Refusal::NoZones,
            Dimension::Label(key) => Refusal::NoSpreadLabel((*key).to_owned()),
        })
    }
}
