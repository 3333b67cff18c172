//! Judges a stage that soaks by the values of its queries.

use convoy_api::{Check, CheckResult, CheckState, ClusterProgress, ClusterState, Metadata, whole_seconds_up};
use convoy_expression::{Variables, expand_as_text};
use jiff::Timestamp;

use crate::cluster::after;
use crate::step::Step;

/// A check, as it is asked for one cluster.
pub struct Query<'a> {
    pub check: &'a Check,
    pub cluster: &'a str,
    /// The PromQL, with its variables filled in.
    pub text: String,
    /// A new measurement is due unless the last one began at this time or later.
    pub fresh_from: Timestamp,
}

#[derive(Clone, Debug)]
pub struct Measurement {
    /// When the query was sent.
    pub time: Timestamp,
    /// One value for each series, or why there is no answer.
    pub values: Result<Vec<f64>, String>,
}

/// Returns the last measurement without waiting, and starts another if one is due.
pub type Measure<'a> = &'a dyn Fn(&Query<'_>) -> Option<Measurement>;

/// Escapes by number, because `\"` and `\'` are each valid in only one of PromQL's two kinds of quotes.
fn escape(text: &str) -> String {
    let escaped = text.chars().map(|character| match character {
        '\\' => r"\\".to_owned(),
        '"' | '\'' | '`' | '\0'..' ' => format!(r"\x{:02x}", u32::from(character)),
        _ => character.to_string(),
    });
    escaped.collect()
}

/// The state, the deciding value and the message. PromQL gives `NaN` for a rate of no requests, which proves nothing.
fn judge(check: &Check, values: &Result<Vec<f64>, String>) -> (CheckState, String, String) {
    let values = match values {
        Err(why) => return (CheckState::NoData, String::new(), why.clone()),
        Ok(values) => values.iter().copied().filter(|value| !value.is_nan()),
    };
    let (Some(lowest), Some(highest)) = (values.clone().reduce(f64::min), values.reduce(f64::max)) else {
        return (CheckState::NoData, String::new(), "the query gave no data".to_owned());
    };
    let [min, max] = [&check.min, &check.max].map(|bound| bound.parse::<f64>().ok());
    if max.is_some_and(|max| highest > max) {
        (CheckState::Failed, highest.to_string(), format!("{highest} is above the max of {}", check.max))
    } else if min.is_some_and(|min| lowest < min) {
        (CheckState::Failed, lowest.to_string(), format!("{lowest} is below the min of {}", check.min))
    } else {
        (CheckState::Passed, if max.is_some() { highest } else { lowest }.to_string(), String::new())
    }
}

/// From when all of a stage's clusters were healthy, to when they will have been so for long enough.
#[derive(Clone, Copy)]
pub(crate) struct Soak {
    pub start: Timestamp,
    pub end: Timestamp,
}

impl Step<'_> {
    /// Updates the check's result for the cluster, and fails the cluster if that is due. Returns whether a measurement
    /// from the end of the soak has passed.
    pub(crate) fn run_check(
        &mut self,
        check: &Check,
        cluster: &mut ClusterProgress,
        soak: Soak,
        results: &mut Vec<CheckResult>,
    ) -> bool {
        let (now, patience) = (self.inputs.now, self.inputs.policy.progress_deadline_seconds);
        let position = results.iter().position(|it| it.name == check.name && it.cluster == cluster.name);
        let missing_since = position.and_then(|at| results[at].since).filter(|since| *since >= soak.start);
        let deadline = missing_since.map(|since| after(since, patience));
        let moments = [soak.start, soak.end].into_iter().chain(deadline);
        self.times.extend(moments.clone().filter(|moment| *moment > now));
        let Some(last_moment) = moments.filter(|moment| *moment <= now).max() else { return false };
        let fresh_from = last_moment.max(after(now, -check.interval_seconds));
        let measured = self.measure(check, &cluster.name, fresh_from).filter(|it| it.time >= soak.start);
        let Some(Measurement { time, values }) = measured else { return false };
        self.times.extend(Some(after(time, check.interval_seconds)).filter(|next| *next >= now));

        let (mut state, value, mut message) = judge(check, &values);
        let since = (state == CheckState::NoData).then(|| missing_since.unwrap_or(whole_seconds_up(time)));
        if state == CheckState::NoData && deadline.is_some_and(|deadline| time >= deadline) {
            (state, message) = (CheckState::Failed, format!("it had no value for {patience}s: {message}"));
        }
        if state == CheckState::Failed {
            (cluster.state, cluster.message) = (ClusterState::Failed, format!("check {}: {message}", check.name));
            self.failure.get_or_insert_with(|| format!("failed in {}: {}", cluster.name, cluster.message));
        }
        let result =
            CheckResult { name: check.name.clone(), cluster: cluster.name.clone(), state, value, message, since };
        match position {
            Some(at) => results[at] = result,
            None => results.push(result),
        }
        state == CheckState::Passed && time >= soak.end
    }

    fn measure(&self, check: &Check, cluster: &str, fresh_from: Timestamp) -> Option<Measurement> {
        let target = self.inputs.targets.iter().find(|target| target.cluster.metadata.name() == cluster)?;
        match expand_as_text(&check.query, &Variables::new(target.cluster, target.replicas), escape) {
            Ok(text) => (self.inputs.measure)(&Query { check, cluster, text, fresh_from }),
            Err(error) => Some(Measurement { time: self.inputs.now, values: Err(error.to_string()) }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worst_series_decides_and_no_data_never_passes() {
        let check = Check { min: "0.5".into(), max: "2".into(), ..Check::default() };
        for (values, state, value) in [
            (&[0.5, 2.0][..], CheckState::Passed, "2"),
            (&[1.0, f64::NAN, f64::INFINITY], CheckState::Failed, "inf"),
            (&[1.0, 0.25], CheckState::Failed, "0.25"),
            (&[f64::NAN], CheckState::NoData, ""),
            (&[], CheckState::NoData, ""),
        ] {
            let judged = judge(&check, &Ok(values.to_vec()));
            assert_eq!((judged.0, judged.1.as_str()), (state, value));
        }
    }

    #[test]
    fn a_value_cannot_end_its_string() {
        assert_eq!(escape("a\"} or b'`\\\nø"), r"a\x22} or b\x27\x60\\\x0aø");
    }
}
