//! Pod addresses. Each member has a /16 of its own, from 10.128.0.0 up, clear of the Service range.

use std::collections::HashSet;
use std::net::Ipv4Addr;

pub struct Addresses {
    network: u8,
    /// The cursor only moves forward, so that a freed address is reused as late as possible.
    cursor: u16,
    used: HashSet<Ipv4Addr>,
}

impl Addresses {
    pub fn new(member_index: u8) -> Self {
        Self { network: 128 | member_index, cursor: 0, used: HashSet::new() }
    }

    /// Frees every address but these.
    pub fn reset(&mut self, used: impl Iterator<Item = Ipv4Addr>) {
        self.used = used.collect();
    }

    pub fn take(&mut self) -> Option<Ipv4Addr> {
        (0..=u16::MAX).find_map(|_| {
            self.cursor = self.cursor.wrapping_add(1);
            let [high, low] = self.cursor.to_be_bytes();
            let address = Ipv4Addr::new(10, self.network, high, low);
            (!matches!(low, 0 | 255) && self.used.insert(address)).then_some(address)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_address_is_given_twice_or_by_two_members() {
        let kept = Ipv4Addr::new(10, 128, 0, 2);
        let mut first = Addresses::new(0);
        let mut second = Addresses::new(1);
        first.reset([kept].into_iter());
        let given: Vec<_> = std::iter::from_fn(|| first.take()).chain(second.take()).chain([kept]).collect();
        assert_eq!(given.len(), 256 * 254 + 1);
        assert_eq!(given.iter().collect::<HashSet<_>>().len(), given.len());
    }
}
