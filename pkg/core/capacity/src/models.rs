//! Resource models: grades into which nodes are sorted by their free resources.

use convoy_api::{GradeCount, ResourceModel};

use crate::Resource;
use crate::amounts::Amounts;

/// One grade, and the least that a node in it has free.
pub(crate) struct Grade {
    pub number: i32,
    pub minimums: Vec<(Resource, i128)>,
}

/// The grades in ascending order.
pub(crate) fn grades(models: &[ResourceModel]) -> Vec<Grade> {
    let grade = |model: &ResourceModel| {
        let minimums = model.ranges.iter().map(|range| {
            let resource = Resource::named(&range.name);
            let amount = resource.amount(range.min);
            (resource, amount)
        });
        Grade { number: model.grade, minimums: minimums.collect() }
    };
    let mut grades: Vec<_> = models.iter().map(grade).collect();
    grades.sort_by_key(|grade| grade.number);
    grades
}

/// Counts each node that has a free pod slot in the highest grade whose every minimum it meets.
pub(crate) fn count_by_grade<'a>(
    models: &[ResourceModel],
    free_by_node: impl Iterator<Item = &'a Amounts>,
) -> Vec<GradeCount> {
    let grades = grades(models);
    let mut counts: Vec<_> = grades.iter().map(|grade| GradeCount { grade: grade.number, count: 0 }).collect();
    for free in free_by_node.filter(|free| free.get(&Resource::Pods) > 0) {
        let meets = |grade: &Grade| grade.minimums.iter().all(|(resource, least)| free.get(resource).max(0) >= *least);
        if let Some(highest) = grades.iter().rposition(meets) {
            counts[highest].count += 1;
        }
    }
    counts
}
