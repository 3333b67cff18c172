//! Refuses a cluster that belongs to no group of a spread constraint.

use super::{Filter, FilterFailure, Prospect, Request};
use crate::spread::{Constraints, Dimension};

pub(super) struct HasGroups<'a>(Constraints<'a>);

impl<'a> HasGroups<'a> {
    pub fn new(request: &Request<'a>) -> Self {
        Self(Constraints::of(request.placement()))
    }
}

impl Filter for HasGroups<'_> {
    fn refusal(&self, prospect: &Prospect<'_>) -> Option<FilterFailure> {
        let (missing, _) = self.0.groups.iter().find(|(by, _)| by.groups_of(prospect.cluster).is_empty())?;
        Some(match missing {
            Dimension::Provider => FilterFailure::NoProvider,
            Dimension::Region => FilterFailure::NoRegion,
            Dimension::Zone => FilterFailure::NoZones,
            Dimension::Label(key) => FilterFailure::NoSpreadLabel((*key).to_owned()),
        })
    }
}
