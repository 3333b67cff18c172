//! One decision: for each affinity term in turn, filter, estimate, order, select and assign.

use convoy_api::{AffinityTerm, Metadata, TargetCluster};

use crate::assign::assign;
use crate::candidate::{Candidate, Prospect};
use crate::filters::{FILTERS, Filter};
use crate::free_capacity::FreeCapacity;
use crate::scorers::{SCORERS, Scorer};
use crate::spread::{Constraints, Goal};
use crate::strategy::Strategy;
use crate::triggers::replicas_changed;
use crate::{Decision, Explanation, FailedTerm, Failure, FilterFailure, Reason, Request, Scheduled, Standing, Verdict};

/// Decides where a binding goes. The same request always gives the same decision.
pub fn schedule(request: &Request<'_>) -> Decision {
    let decision = try_terms(request, false);
    // A job waits for new nodes only if no cluster has room for it already.
    let may_grow = || request.fleet.clusters().any(|cluster| !cluster.spec.max_capacity.is_empty());
    if decision.outcome.is_err() && request.spec.queue.is_some() && may_grow() {
        try_terms(request, true)
    } else {
        decision
    }
}

fn try_terms(request: &Request<'_>, grows: bool) -> Decision {
    let terms = &request.placement().cluster_affinities;
    // A rebalance starts over, so that it can bring a workload back to the clusters that its policy prefers.
    let in_use = terms.iter().position(|term| term.affinity_name == request.affinity_in_use);
    let start = in_use.filter(|_| !request.fresh).unwrap_or(0);
    let mut scheduler = Scheduler::new(request, grows);
    let mut decision = scheduler.attempt(terms.get(start));
    for term in terms.iter().skip(start + 1) {
        if decision.outcome.is_ok() {
            break;
        }
        let next = scheduler.attempt(Some(term));
        decision.failed_terms.extend(next.failed_terms);
        if next.outcome.is_ok() {
            (decision.outcome, decision.explanation) = (next.outcome, next.explanation);
        }
    }
    decision
}

/// The state that is shared by the attempts at each affinity term of one request.
struct Scheduler<'a> {
    request: &'a Request<'a>,
    strategy: Strategy<'a>,
    /// The spread constraints. Absent if the placement has none, or the strategy ignores them.
    constraints: Option<Constraints<'a>>,
    filters: Vec<Box<dyn Filter + 'a>>,
    scorers: Vec<Box<dyn Scorer + 'a>>,
    /// The previous result, by position in the fleet.
    held: Vec<Option<i64>>,
    capacity: FreeCapacity<'a>,
}

impl<'a> Scheduler<'a> {
    fn new(request: &'a Request<'a>, grows: bool) -> Self {
        let Request { spec, fleet, settings, .. } = request;
        let placement = request.placement();
        let strategy = Strategy::of(placement);
        let constraints = Constraints::of(placement);
        let mut held = vec![None; fleet.members.len()];
        for target in &spec.clusters {
            if let Some(position) = fleet.position(&target.name) {
                // A workload with components is counted in sets, and each of its current clusters holds one set.
                held[position] = Some(if spec.components.is_empty() { target.replicas.max(0).into() } else { 1 });
            }
        }
        Self {
            request,
            strategy,
            capacity: FreeCapacity::new(request, &constraints, grows),
            constraints: (strategy.honours_spread() && !placement.spread_constraints.is_empty()).then_some(constraints),
            filters: settings.plugins.among(FILTERS).map(|build| build(request)).collect(),
            scorers: settings.plugins.among(SCORERS).map(|build| build(request)).collect(),
            held,
        }
    }

    fn attempt(&mut self, term: Option<&AffinityTerm>) -> Decision {
        let (mut candidates, mut explanation) = self.filter(term);
        let decisive = self.request.estimates_all || self.is_capacity_decisive(&candidates);
        for candidate in &mut candidates {
            let estimate = self.capacity.free(candidate.position, decisive);
            candidate.free = estimate.as_ref().map_or(i32::MAX, |estimate| estimate.count).into();
            if let Standing::Candidate { free, .. } = &mut explanation.clusters[candidate.position].standing {
                *free = estimate;
            }
        }
        candidates.sort_unstable_by_key(Candidate::rank);

        let affinity_name = || term.map(|term| term.affinity_name.clone()).unwrap_or_default();
        let overflows = term.is_some_and(|term| !term.overflow_affinities.is_empty());
        let outcome = self.place(candidates, overflows, &mut explanation);
        let mut failed_terms = Vec::new();
        if let Err(failure) = &outcome
            && term.is_some()
        {
            failed_terms.push(FailedTerm { affinity_name: affinity_name(), failure: failure.clone() });
        }
        Decision {
            outcome: outcome.map(|()| Scheduled { clusters: targets(&explanation), affinity_name: affinity_name() }),
            failed_terms,
            explanation,
        }
    }

    /// Returns each cluster's tier: 0 if it matches the term itself, otherwise the number of the first overflow entry
    /// that it matches, or `None` if it matches nothing.
    fn tiers(&self, term: Option<&AffinityTerm>) -> Vec<Option<usize>> {
        let Request { spec, fleet, .. } = self.request;
        let own = term.map(|term| &term.affinity).or(self.request.placement().cluster_affinity.as_ref());
        let Some(own) = own else { return vec![Some(0); fleet.members.len()] };
        let overflowing = if spec.is_workload() && self.strategy.follows_capacity() { term } else { None };
        let overflow = overflowing.iter().flat_map(|term| &term.overflow_affinities).map(|entry| &entry.affinity);
        let mut tiers = vec![None; fleet.members.len()];
        for (tier, affinity) in [own].into_iter().chain(overflow).enumerate() {
            for position in fleet.matching(affinity) {
                tiers[position].get_or_insert(tier);
            }
        }
        tiers
    }

    fn filter(&self, term: Option<&AffinityTerm>) -> (Vec<Candidate>, Explanation) {
        let members = &self.request.fleet.members;
        let mut candidates = Vec::with_capacity(members.len());
        let mut verdicts = Vec::with_capacity(members.len());
        // A cluster outside every tier passes only if the affinity filter is disabled.
        let last_tier = term.map_or(0, |term| term.overflow_affinities.len());
        for (position, (member, tier)) in members.iter().zip(self.tiers(term)).enumerate() {
            let cluster = &member.outline;
            let held = self.held[position];
            let prospect = Prospect { cluster, position, is_current: held.is_some(), matches_affinity: tier.is_some() };
            // A Tenant's limit is not a plugin, so that it cannot be switched off. It comes first, so that the message
            // tells a team nothing about the clusters of others.
            let refusal = if !convoy_selector::is_within(self.request.spec.tenancy.as_ref(), cluster) {
                Some(FilterFailure::OutsideTenant)
            } else if cluster.metadata.is_terminating() {
                Some(FilterFailure::Terminating)
            } else {
                self.filters.iter().find_map(|filter| filter.refusal(&prospect))
            };
            if refusal.is_none() {
                let score = self.scorers.iter().map(|scorer| scorer.score(&prospect)).sum();
                let as_newcomer = Prospect { is_current: false, ..prospect };
                let is_taint = |refusal| matches!(refusal, FilterFailure::Taint(_));
                let is_tainted = held.is_some()
                    && !cluster.spec.taints.is_empty()
                    && self.filters.iter().filter_map(|filter| filter.refusal(&as_newcomer)).any(is_taint);
                candidates.push(Candidate {
                    position,
                    tier: tier.unwrap_or(last_tier),
                    score,
                    free: 0,
                    held,
                    is_tainted,
                });
            }
            let passed = Standing::Candidate { free: None, selected: false, share: None };
            verdicts
                .push(Verdict { cluster: member.name.clone(), standing: refusal.map_or(passed, Standing::Refused) });
        }
        (candidates, Explanation { clusters: verdicts })
    }

    /// Whether free capacity can change the result. Keeping or removing replicas needs no free capacity.
    fn is_capacity_decisive(&self, candidates: &[Candidate]) -> bool {
        let grows = || candidates.iter().map(Candidate::kept).sum::<i64>() < self.capacity.wanted();
        let overflows = || candidates.iter().any(|candidate| candidate.tier > 0);
        let is_copied = self.strategy == Strategy::Duplicated && self.request.spec.queue.is_none();
        self.constraints.as_ref().is_some_and(|constraints| !is_copied || constraints.may_break_a_tie(candidates))
            || self.strategy.follows_capacity() && (self.request.fresh || grows() || overflows())
    }

    /// Selects among the ordered candidates, and records their shares in the explanation.
    fn place(&self, candidates: Vec<Candidate>, overflows: bool, explanation: &mut Explanation) -> Result<(), Failure> {
        let Request { spec, fleet, fresh, .. } = self.request;
        if candidates.is_empty() {
            return Err(Failure { reason: Reason::NoClusterFit, message: explanation.count_refusals() });
        }
        let goal = Goal {
            replicas: self.capacity.wanted(),
            divided: self.strategy != Strategy::Duplicated,
            settled: !fresh && !replicas_changed(spec),
        };
        let chosen = match &self.constraints {
            None => candidates,
            Some(constraints) => constraints.select(candidates, fleet, goal).map_err(|shortfall| Failure {
                reason: Reason::SchedulerError,
                message: format!("failed to select clusters: {shortfall}"),
            })?,
        };
        let shares = assign(self.request, self.strategy, &chosen, overflows);
        for (index, candidate) in chosen.iter().enumerate() {
            if let Standing::Candidate { selected, share, .. } = &mut explanation.clusters[candidate.position].standing
            {
                *selected = true;
                *share = shares.as_ref().ok().and_then(|shares| shares[index]);
            }
        }
        shares.map(drop).map_err(|shortage| Failure {
            reason: Reason::Unschedulable,
            message: format!("failed to assign replicas: {shortage}"),
        })
    }
}

fn targets(explanation: &Explanation) -> Vec<TargetCluster> {
    let target = |verdict: &Verdict| match verdict.standing {
        Standing::Candidate { share: Some(replicas), .. } => Some(TargetCluster::new(&*verdict.cluster, replicas)),
        _ => None,
    };
    explanation.clusters.iter().filter_map(target).collect()
}
