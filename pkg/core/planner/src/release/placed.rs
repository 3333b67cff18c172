//! One object of a release with its copies, and what earlier surveys have worked out about those.
//!
//! A release is surveyed after every report, and nearly all of its Works are then as they were. Decoding each of them again
//! would make the cost of a release grow with the square of its size.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use convoy_api::{ResourceBinding, Work};

use super::{Copies, ReleasedObject};
use crate::observed_state::Evidence;
use crate::{Planner, targets};

/// It holds while the binding and the Works are the very same objects. It keeps none of them alive.
pub(super) struct Memory {
    binding: Option<Weak<ResourceBinding>>,
    works: Vec<Weak<Work>>,
    targets: OnceCell<BTreeSet<String>>,
    evidence: OnceCell<Evidence>,
    /// By cluster.
    copies: BTreeMap<String, CopyMemory>,
}

struct CopyMemory {
    /// Its place among the Works.
    position: usize,
    ailment: OnceCell<Option<String>>,
    /// The digest and the restart token that the Work was last compared with, and whether it has them.
    compared: RefCell<Option<(String, String, bool)>>,
}

impl Memory {
    fn of(Copies { binding, works, .. }: &Copies) -> Self {
        let live = works.iter().enumerate().filter(|(_, work)| super::state::is_copy(work));
        let fresh = |position| CopyMemory { position, ailment: OnceCell::new(), compared: RefCell::default() };
        Self {
            binding: binding.as_ref().map(Arc::downgrade),
            works: works.iter().map(Arc::downgrade).collect(),
            targets: OnceCell::new(),
            evidence: OnceCell::new(),
            copies: live.map(|(position, work)| (work.cluster().to_owned(), fresh(position))).collect(),
        }
    }

    fn is_of(&self, copies: &Copies) -> bool {
        self.binding.as_ref().map(Weak::as_ptr) == copies.binding.as_ref().map(Arc::as_ptr)
            && self.works.iter().map(Weak::as_ptr).eq(copies.works.iter().map(Arc::as_ptr))
    }
}

pub(super) struct Placed {
    pub copies: Copies,
    /// Where the object is wanted, if its binding alone does not say.
    pub elsewhere: Option<BTreeSet<String>>,
    pub memory: Memory,
}

impl Placed {
    pub fn new(copies: Copies, earlier: Option<Memory>) -> Self {
        let memory = earlier.filter(|it| it.is_of(&copies)).unwrap_or_else(|| Memory::of(&copies));
        Self { copies, elsewhere: None, memory }
    }

    pub fn clusters(&self) -> &BTreeSet<String> {
        let of_binding =
            || self.copies.binding.iter().flat_map(|it| targets(it).into_keys()).map(str::to_owned).collect();
        self.elsewhere.as_ref().unwrap_or_else(|| self.memory.targets.get_or_init(of_binding))
    }

    pub fn copy_in(&self, cluster: &str) -> Option<&Work> {
        Some(&self.copies.works[self.memory.copies.get(cluster)?.position])
    }

    /// The cluster's Work, if that is at this version of the object.
    pub fn sent(&self, object: &ReleasedObject, cluster: &str) -> Option<&Work> {
        let (copy, part) = (self.memory.copies.get(cluster)?, &object.part);
        let (work, mut compared) = (&*self.copies.works[copy.position], copy.compared.borrow_mut());
        compared.take_if(|(digest, token, _)| *digest != part.digest || *token != part.restart.token);
        let compare = || (part.digest.clone(), part.restart.token.clone(), part.is_sent_in(work));
        compared.get_or_insert_with(compare).2.then_some(work)
    }

    /// As [`Planner::ailment`], for the cluster's copy.
    pub fn ailment(&self, planner: &Planner, object: &ReleasedObject, cluster: &str) -> Option<String> {
        let (copy, works) = (self.memory.copies.get(cluster)?, &self.copies.works);
        let judge = |binding| {
            let expected = self.memory.evidence.get_or_init(|| Evidence::expected(works.iter().map(AsRef::as_ref)));
            planner.ailment(binding, &works[copy.position], *expected)
        };
        match &self.copies.binding {
            Some(binding) => copy.ailment.get_or_init(|| judge(binding)).clone(),
            None => judge(&object.binding),
        }
    }
}
