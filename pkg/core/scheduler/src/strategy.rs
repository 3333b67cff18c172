//! How a placement shares out replicas, with absent values read as their defaults.

use convoy_api::{BindingSpec, DivisionPreference, Placement, SchedulingType, StaticWeight};

/// Whether the clusters' free capacity can change where a binding goes.
pub fn depends_on_capacity(spec: &BindingSpec) -> bool {
    spec.is_workload() && places_by_capacity(crate::request::placement_of(spec))
}

/// Whether the placement chooses or weighs clusters by their free capacity.
pub fn places_by_capacity(placement: &Placement) -> bool {
    let is_spread = !placement.spread_constraints.is_empty() && !ignores_spread(placement);
    is_spread || Strategy::of(placement).follows_capacity()
}

/// Whether the placement has spread constraints that its static weights overrule.
pub fn ignores_spread(placement: &Placement) -> bool {
    !placement.spread_constraints.is_empty() && !Strategy::of(placement).honours_spread()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Strategy<'a> {
    Duplicated,
    /// The list is absent when there is no `weightPreference` at all.
    Static(Option<&'a [StaticWeight]>),
    Dynamic,
    Aggregated,
}

impl<'a> Strategy<'a> {
    pub fn of(placement: &'a Placement) -> Self {
        let scheduling = placement.replica_scheduling.as_ref();
        let Some(divided) = scheduling.filter(|it| it.replica_scheduling_type == SchedulingType::Divided) else {
            return Self::Duplicated;
        };
        match (divided.replica_division_preference.unwrap_or_default(), &divided.weight_preference) {
            (DivisionPreference::Aggregated, _) => Self::Aggregated,
            (_, Some(weights)) if weights.dynamic_weight.is_some() => Self::Dynamic,
            (_, weights) => Self::Static(weights.as_ref().map(|weights| weights.static_weight_list.as_slice())),
        }
    }

    pub fn follows_capacity(self) -> bool {
        matches!(self, Self::Dynamic | Self::Aggregated)
    }

    /// Whether spread constraints apply. Static weights already determine their clusters, so they ignore the
    /// constraints, unless `weightPreference` is present and empty.
    pub fn honours_spread(self) -> bool {
        !matches!(self, Self::Static(None | Some([_, ..])))
    }
}
