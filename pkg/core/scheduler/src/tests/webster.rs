use std::cmp::Reverse;

use convoy_api::names::fnv1a;
use proptest::prelude::*;

use crate::apportion;

#[expect(clippy::cast_precision_loss, reason = "the method is defined on 64-bit floats")]
fn seat_by_seat(total: i32, weights: &[(&str, i64)], uid: &str) -> Vec<i32> {
    let mut seats = vec![0; weights.len()];
    for _ in 0..total {
        let quotient = |at: usize| weights[at].1 as f64 / f64::from(2 * seats[at] + 1);
        let winner = (0..weights.len()).max_by(|&a, &b| {
            let lot = |at: usize| crate::webster::lot(weights[at].0, (!uid.is_empty()).then(|| fnv1a(uid)));
            let by_name = lot(a).cmp(&lot(b));
            quotient(a).total_cmp(&quotient(b)).then(Reverse(seats[a]).cmp(&Reverse(seats[b]))).then(by_name)
        });
        seats[winner.unwrap()] += 1;
    }
    seats
}

#[test]
fn a_tie_favours_no_name() {
    let (names, mut wins) = (["member1", "member2", "member3", "member4"].map(|name| (name, 1)), [0; 4]);
    for uid in 0..2000 {
        wins[apportion(1, &names, &format!("uid-{uid}")).iter().position(|share| *share == 1).unwrap()] += 1;
    }
    assert!(wins.iter().all(|count| (430..570).contains(count)), "{wins:?}");
}

#[test]
fn huge_totals_are_divided_exactly() {
    assert_eq!(apportion(2_000_000_001, &[("a", 1), ("b", 2)], ""), [666_666_667, 1_333_333_334]);
    let weights: Vec<_> = (0..5000).map(|n| ("", i64::MAX - n * 1_000_000_007)).collect();
    assert_eq!(apportion(i32::MAX, &weights, "").iter().sum::<i32>(), i32::MAX);
    assert!(apportion(5, &[], "").is_empty());
}

proptest! {
    #![proptest_config(super::seeded(1000))]

    #[test]
    fn shares_are_those_of_handing_out_one_seat_at_a_time(
        total in prop_oneof![0..20, 0..400],
        weights in prop::collection::vec(prop_oneof![3 => 0..8_i64, 2 => 0..500_i64, 1 => i64::MAX - 2000..], 1..12),
        uid in "[a-d]?",
    ) {
        let names = ["k", "b", "f", "a", "j", "c", "l", "e", "d", "h", "g"];
        let weights: Vec<_> = names.into_iter().zip(weights).collect();
        prop_assert_eq!(apportion(total, &weights, &uid), seat_by_seat(total, &weights, &uid));
    }
}
