//! Combines the answers of several servers into one result.

use std::collections::BTreeMap;

use crate::get::ClusterClient;

pub(crate) enum Problem {
    /// The server answered that it has no such object.
    NoObject(String),
    /// The server answered that it has no such kind.
    NoKind(String),
    Failed(String),
}

impl From<convoy_runtime::Error> for Problem {
    fn from(error: convoy_runtime::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

/// The combined answers of several servers. A server that fails causes only a warning. There is an error only for a
/// request that no server could answer.
pub struct PartialResult<T, S = ClusterClient> {
    pub found: Vec<(S, T)>,
    pub warnings: Vec<String>,
    pub errors: Vec<String>,
}

impl<T, S: ToString> PartialResult<T, S> {
    /// Each item of `questions` holds all the servers' answers to one request.
    pub(crate) fn of(
        questions: impl IntoIterator<Item = Vec<(S, Result<T, Problem>)>>,
        ignore_not_found: bool,
    ) -> Self {
        let mut survey = Self { found: Vec::new(), warnings: Vec::new(), errors: Vec::new() };
        for answers in questions {
            let mut answered = false;
            let mut failures = Vec::new();
            let mut absences = BTreeMap::<_, Vec<_>>::new();
            for (server, answer) in answers {
                match answer {
                    Ok(found) => {
                        answered = true;
                        survey.found.push((server, found));
                    }
                    Err(Problem::NoObject(_)) if ignore_not_found => answered = true,
                    Err(Problem::NoObject(what) | Problem::NoKind(what)) => {
                        absences.entry(what).or_default().push(server.to_string());
                    }
                    Err(Problem::Failed(why)) => failures.push(format!("{}: {why}", server.to_string())),
                }
            }
            if answered {
                add_new(&mut survey.warnings, failures);
            } else {
                let absences = absences.iter().map(|(what, servers)| format!("{}: {what}", servers.join(", ")));
                add_new(&mut survey.errors, failures.into_iter().chain(absences));
            }
        }
        survey.warnings.retain(|warning| !survey.errors.contains(warning));
        survey
    }
}

fn add_new(lines: &mut Vec<String>, more: impl IntoIterator<Item = String>) {
    for line in more {
        if !lines.contains(&line) {
            lines.push(line);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn survey(east: Result<u8, Problem>, ignore_not_found: bool) -> PartialResult<u8, &'static str> {
        let west = Problem::NoObject("no web".into());
        let north = Problem::Failed("silent".into());
        PartialResult::of([vec![("east", east), ("west", Err(west)), ("north", Err(north))]], ignore_not_found)
    }

    #[test]
    fn one_answer_makes_failures_warnings_and_absences_nothing() {
        let survey = survey(Ok(1), false);
        assert_eq!(
            (survey.found, survey.warnings, survey.errors),
            (vec![("east", 1)], vec!["north: silent".into()], vec![])
        );
    }

    #[test]
    fn an_object_that_is_nowhere_is_an_error_unless_that_is_ignored() {
        let absent = || Err(Problem::NoObject("no web".into()));
        assert_eq!(survey(absent(), false).errors, ["north: silent", "east, west: no web"]);
        let ignored = survey(absent(), true);
        assert_eq!((ignored.warnings, ignored.errors), (vec!["north: silent".into()], vec![]));
    }
}
