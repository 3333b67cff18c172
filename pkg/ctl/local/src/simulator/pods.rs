//! What becomes of a pod on a simulated node.

use std::net::Ipv4Addr;

use convoy_api::{Metadata, keys};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Container, ContainerStatus, Pod};
use serde_json::{Value, json};

/// Images that cannot be pulled, for trying out a rollout that fails.
const UNPULLABLE: &str = "fake/";

#[derive(Debug, PartialEq)]
pub enum Step {
    Report(Value),
    /// Confirms that a terminating pod has stopped.
    Remove,
    /// The pod is due its next step at this time.
    RunUntil(Timestamp),
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Runs,
    Completes,
    NeverStarts,
}

/// A pod is reported once for each set of images, so a status that someone sets by hand stays.
pub fn next_step(pod: &Pod, now: Timestamp, new_address: impl FnOnce() -> Option<Ipv4Addr>) -> Option<Step> {
    let spec = pod.spec.as_ref()?;
    let status = pod.status.as_ref()?;
    let has_ended = matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"));
    if pod.metadata.is_terminating() {
        if pod.metadata.deletion_grace_period_seconds != Some(0) {
            return Some(Step::Remove);
        }
        // The Job controller may keep its finalizer until the pod has a final phase.
        return (!has_ended && pod.metadata.finalizers.is_some()).then(|| Step::Report(json!({"phase": "Failed"})));
    }
    let init = spec.init_containers.as_deref().unwrap_or_default();
    let is_reported = are_reported(&spec.containers, status.container_statuses.as_deref())
        && are_reported(init, status.init_container_statuses.as_deref());
    let started = status.start_time.as_ref().map_or(now, |time| time.0);
    let seconds = pod.metadata.annotation(keys::RUN_SECONDS).and_then(|seconds| seconds.parse::<u32>().ok());
    let end = seconds.map(|seconds| started + SignedDuration::from_secs(seconds.into()));
    let is_timed = end.is_some() && status.phase.as_deref() == Some("Running");
    if has_ended || is_reported && !is_timed {
        return None;
    }
    if is_reported && let Some(end) = end.filter(|end| *end > now) {
        return Some(Step::RunUntil(end));
    }

    let fate = if init.iter().chain(&spec.containers).any(is_unpullable) {
        Fate::NeverStarts
    } else if end
        .map_or_else(|| pod.metadata.owner_references.iter().flatten().any(|it| it.kind == "Job"), |end| end <= now)
    {
        Fate::Completes
    } else {
        Fate::Runs
    };
    let init_fate = |container: &Container| match fate {
        Fate::Runs if container.restart_policy.as_deref() != Some("Always") => Fate::Completes,
        fate => fate,
    };
    let (phase, unready_because) = match fate {
        Fate::Runs => ("Running", None),
        Fate::Completes => ("Succeeded", Some("PodCompleted")),
        Fate::NeverStarts => ("Pending", Some("ContainersNotReady")),
    };
    let condition = |kind: &str, unless: Option<&str>| {
        let status = if unless.is_none() { "True" } else { "False" };
        json!({"type": kind, "status": status, "reason": unless, "lastTransitionTime": now})
    };
    let is_initialized = fate != Fate::NeverStarts || init.is_empty();
    let address = status.pod_ip.clone().or_else(|| Some(new_address()?.to_string()))?;
    Some(Step::Report(json!({
        "phase": phase,
        "startTime": started,
        "podIP": address,
        "podIPs": [{"ip": address}],
        "conditions": [
            condition("Initialized", (!is_initialized).then_some("ContainersNotInitialized")),
            condition("ContainersReady", unready_because),
            condition("Ready", unready_because),
        ],
        "initContainerStatuses": init.iter().map(|each| container_status(pod, each, init_fate(each), now)).collect::<Value>(),
        "containerStatuses": spec.containers.iter().map(|each| container_status(pod, each, fate, now)).collect::<Value>(),
    })))
}

fn is_unpullable(container: &Container) -> bool {
    container.image.as_ref().is_some_and(|image| image.starts_with(UNPULLABLE))
}

fn are_reported(containers: &[Container], statuses: Option<&[ContainerStatus]>) -> bool {
    containers.iter().all(|container| {
        let is_its =
            |status: &ContainerStatus| status.name == container.name && Some(&status.image) == container.image.as_ref();
        statuses.unwrap_or_default().iter().any(is_its)
    })
}

fn container_status(pod: &Pod, container: &Container, fate: Fate, now: Timestamp) -> Value {
    let state = match fate {
        Fate::Runs => json!({"running": {"startedAt": now}}),
        Fate::Completes => {
            let started = pod.status.as_ref().and_then(|status| status.start_time.as_ref()).map_or(now, |time| time.0);
            json!({"terminated": {"exitCode": 0, "reason": "Completed", "startedAt": started, "finishedAt": now}})
        }
        Fate::NeverStarts if is_unpullable(container) => json!({"waiting": {"reason": "ImagePullBackOff"}}),
        Fate::NeverStarts => json!({"waiting": {"reason": "ContainerCreating"}}),
    };
    let id = (fate != Fate::NeverStarts).then(|| format!("simulated://{}-{}", pod.metadata.uid(), container.name));
    json!({
        "name": container.name, "image": container.image, "imageID": "", "containerID": id, "restartCount": 0,
        "ready": fate == Fate::Runs, "started": fate == Fate::Runs, "state": state,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(image: &str) -> Value {
        json!({"metadata": {}, "spec": {"containers": [{"name": "web", "image": image}]}, "status": {"phase": "Pending"}})
    }

    fn step(pod: &Value) -> Option<Step> {
        next_step(&serde_json::from_value(pod.clone()).unwrap(), Timestamp::UNIX_EPOCH, || {
            Some(Ipv4Addr::new(10, 128, 0, 1))
        })
    }

    /// Applies the report, requires that nothing follows it, and returns the phase and readiness.
    fn settle(pod: &mut Value) -> (&str, &str) {
        let Some(Step::Report(status)) = step(pod) else { panic!("no report for {pod}") };
        pod["status"] = status;
        assert_eq!(step(pod), None);
        (pod["status"]["phase"].as_str().unwrap(), pod["status"]["conditions"][2]["status"].as_str().unwrap())
    }

    #[test]
    fn a_pod_becomes_ready_and_a_jobs_pod_succeeds() {
        assert_eq!(settle(&mut pod("nginx")), ("Running", "True"));
        let mut of_job = pod("perl");
        of_job["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "pi", "uid": "1"}]);
        assert_eq!(settle(&mut of_job), ("Succeeded", "False"));
    }

    #[test]
    fn a_fake_image_starts_only_once_it_is_replaced() {
        let mut pod = pod("fake/nginx");
        assert_eq!(settle(&mut pod), ("Pending", "False"));
        pod["status"]["podIP"] = "10.128.0.7".into();
        pod["spec"]["containers"][0]["image"] = "nginx".into();
        assert_eq!(settle(&mut pod), ("Running", "True"));
        assert_eq!(pod["status"]["podIP"], "10.128.0.7");
    }

    #[test]
    fn a_terminating_pod_is_removed_once() {
        let mut pod = pod("nginx");
        pod["metadata"] = json!({"deletionTimestamp": "2026-01-01T00:00:00Z", "deletionGracePeriodSeconds": 30});
        assert_eq!(step(&pod), Some(Step::Remove));
        pod["metadata"]["deletionGracePeriodSeconds"] = 0.into();
        assert_eq!(step(&pod), None);
    }
}
