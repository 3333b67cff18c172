//! Members in memory, with the real scheduler and the real node-by-node estimate.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use convoy_api::{Cluster, Metadata, ResourceBinding, ResourceList, TargetCluster, TemplateId};
use convoy_capacity::{NodeCache, NodeFacts, PodFacts};
use convoy_planner::without_waiting;
use convoy_scheduler::{Assumed, Decision, Demand, Estimate, Fleet, Request, Settings, Withheld};
use jiff::Timestamp;
use serde_json::{Value, from_value, json};

use crate::*;

pub const GPU: &str = "nvidia.com/gpu";
pub const GPUS_OF_A_NODE: i64 = 8;

pub fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// A Job that is to run whole in one cluster. `more` is merged into the binding's spec.
pub fn job(namespace: &str, number: i64, (pods, gpus): (i32, i64), more: &Value) -> Arc<ResourceBinding> {
    let mut spec = json!({
        "resource": {"apiVersion": "batch/v1", "kind": "Job", "namespace": namespace, "name": number.to_string()},
        "replicas": pods,
        "replicaRequirements": {"resourceRequest": {GPU: gpus}},
        "placement": {"spreadConstraints": [{"spreadByField": "cluster", "minGroups": 1, "maxGroups": 1}]},
        "queue": {"submitted": at(0), "sequence": number},
    });
    for (field, value) in more.as_object().into_iter().flatten() {
        match value.as_object() {
            Some(inner) if field == "queue" => spec[field].as_object_mut().unwrap().extend(inner.clone()),
            _ => spec[field] = value.clone(),
        }
    }
    Arc::new(from_value(json!({"metadata": {"labels": {convoy_api::keys::POLICY_ID: "1"}}, "spec": spec})).unwrap())
}

struct Member {
    cache: NodeCache,
    free: Vec<i64>,
    /// The estimates with nothing assumed, by the GPUs of a pod, until a pod comes or goes.
    known: RefCell<[Option<Estimate>; 10]>,
}

pub struct Running {
    pub binding: Arc<ResourceBinding>,
    pub cluster: String,
    pods: Vec<(usize, PodFacts)>,
}

pub struct Members {
    fleet: Fleet,
    by_name: HashMap<String, Member>,
    capacity: ResourceList,
    pub weights: HashMap<String, i32>,
    /// The GPUs that each namespace may use.
    pub quota: Option<i64>,
    pub running: BTreeMap<TemplateId, Running>,
    pub verdicts: RefCell<Vec<(Arc<ResourceBinding>, Verdict)>>,
    pub decisions: RefCell<usize>,
}

pub fn gpus_each(binding: &ResourceBinding) -> i64 {
    binding.spec.replica_requirements.as_ref().unwrap().resource_request[GPU].units()
}

pub fn gpus(binding: &ResourceBinding) -> i64 {
    gpus_each(binding) * i64::from(binding.spec.replicas)
}

impl Members {
    pub fn new(clusters: usize, nodes: usize) -> Self {
        let (mut members, mut fleet) = (HashMap::new(), Vec::new());
        for name in (0..clusters).map(|n| format!("c{n:03}")) {
            let mut cache = NodeCache::default();
            for node in 0..nodes {
                let status = json!({"allocatable": {GPU: GPUS_OF_A_NODE, "pods": 110}, "conditions": [{"type": "Ready", "status": "True"}]});
                let node = json!({"metadata": {"name": node.to_string()}, "status": status});
                cache.update_node(None, Some(&NodeFacts::from_json(&node.to_string()).unwrap()));
            }
            let apis = json!([{"groupVersion": "batch/v1", "resources": [{"name": "jobs", "kind": "Job"}]}]);
            let status = json!({"apiEnablements": apis, "resourceSummary": cache.resource_summary(&[])});
            let cluster = json!({"metadata": {"name": name}, "spec": {"syncMode": "Push"}, "status": status});
            fleet.push(Arc::new(from_value::<Cluster>(cluster).unwrap()));
            members.insert(name, Member { cache, free: vec![GPUS_OF_A_NODE; nodes], known: RefCell::default() });
        }
        Self {
            capacity: capacity_of(fleet.iter().map(Arc::as_ref)),
            fleet: fleet.into_iter().collect(),
            by_name: members,
            weights: HashMap::new(),
            quota: None,
            running: BTreeMap::new(),
            verdicts: RefCell::default(),
            decisions: RefCell::default(),
        }
    }

    /// Binds each pod to the fullest node that takes it. Returns false, and binds none, unless all fit.
    pub fn start(&mut self, binding: &Arc<ResourceBinding>, cluster: &str) -> bool {
        let (member, each, kind) = (self.by_name.get_mut(cluster).unwrap(), gpus_each(binding), &binding.spec.resource);
        if member.free.iter().map(|free| free / each).sum::<i64>() < binding.spec.replicas.into() {
            return false;
        }
        member.known.take();
        let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": kind.name, "controller": true});
        let bind = |_| {
            let node =
                (0..member.free.len()).filter(|it| member.free[*it] >= each).min_by_key(|it| member.free[*it]).unwrap();
            let spec = json!({"nodeName": node.to_string(), "containers": [{"resources": {"requests": {GPU: each}}}]});
            let pod = json!({"metadata": {"namespace": kind.namespace, "ownerReferences": [owner]}, "spec": spec});
            let pod = PodFacts::from_json(&pod.to_string()).unwrap();
            member.free[node] -= each;
            member.cache.update_pod(None, Some(&pod));
            (node, pod)
        };
        let pods = (0..binding.spec.replicas).map(bind).collect();
        self.running.insert(kind.into(), Running { binding: binding.clone(), cluster: cluster.to_owned(), pods });
        true
    }

    pub fn stop(&mut self, id: &TemplateId) -> Running {
        let running = self.running.remove(id).unwrap();
        let member = self.by_name.get_mut(&running.cluster).unwrap();
        member.known.take();
        for (node, pod) in &running.pods {
            member.free[*node] += gpus_each(&running.binding);
            member.cache.update_pod(Some(pod), None);
        }
        running
    }

    pub fn schedule(&self, binding: &ResourceBinding, assumed: &Assumed, is_closed: &dyn Fn(&str) -> bool) -> Decision {
        let size = usize::try_from(gpus_each(binding)).unwrap();
        let estimate = |cluster: &Cluster, demand: &Demand, assumed: &[Demand]| match cluster.metadata.name() {
            name if is_closed(name) => Some(Withheld::Reserved.into()),
            name if assumed.is_empty() => {
                let member = &self.by_name[name];
                Some(member.known.borrow_mut()[size].get_or_insert_with(|| member.cache.estimate(demand, &[])).clone())
            }
            name => Some(self.by_name[name].cache.estimate(demand, assumed)),
        };
        let settings = Settings::default();
        let request = Request::new(&binding.spec, &self.fleet, &settings);
        *self.decisions.borrow_mut() += 1;
        convoy_scheduler::schedule(&Request { estimator: Some(&estimate), assumed: Some(assumed), ..request })
    }

    /// Starts the jobs that a pass admits, and makes another as the hub does then, until one admits none. Returns every verdict.
    pub fn run(&mut self, queue: &mut JobQueue, depth: Depth, now: i64) -> Vec<(Arc<ResourceBinding>, Verdict)> {
        let mut all = Vec::new();
        loop {
            without_waiting(queue.pass(self, depth, at(now)));
            let verdicts = self.verdicts.take();
            let is_last = !verdicts.iter().any(|(_, verdict)| matches!(verdict, Verdict::Admitted(_)));
            for (binding, verdict) in verdicts {
                if let Verdict::Admitted(scheduled) = &verdict {
                    assert!(
                        self.start(&binding, &scheduled.clusters[0].name),
                        "{:?} does not fit",
                        binding.spec.resource
                    );
                    observe_running(queue, &binding, &scheduled.clusters);
                }
                all.push((binding, verdict));
            }
            if is_last {
                return all;
            }
        }
    }

    pub fn finish(&mut self, queue: &mut JobQueue, id: &TemplateId) -> Running {
        queue.observe(id, None);
        self.stop(id)
    }
}

pub fn submit(queue: &mut JobQueue, binding: &Arc<ResourceBinding>) {
    queue.observe(&(&binding.spec.resource).into(), Some(Job::waiting(binding.clone())));
}

/// Tells the queue that all the job's pods are ready.
pub fn observe_running(queue: &mut JobQueue, binding: &Arc<ResourceBinding>, clusters: &[TargetCluster]) {
    let id = TemplateId::from(&binding.spec.resource);
    let mut job = queue.get(&id).map_or_else(|| Job::waiting(binding.clone()), |it| Job::clone(it)).placed_in(clusters);
    job.shares.iter_mut().for_each(|share| share.hold = None);
    queue.observe(&id, Some(job));
}

impl Room for Members {
    async fn decide(
        &self,
        binding: &ResourceBinding,
        assumed: &Arc<Assumed>,
        is_closed: &(dyn Fn(&str) -> bool + Sync),
    ) -> Decision {
        self.schedule(binding, assumed, is_closed)
    }

    fn announce(&self, job: &Job, verdict: Verdict) {
        self.verdicts.borrow_mut().push((job.binding.clone(), verdict));
    }

    fn capacity(&self) -> &ResourceList {
        &self.capacity
    }

    fn weight(&self, namespace: &str) -> i32 {
        self.weights.get(namespace).copied().unwrap_or(1)
    }

    fn has_quota(&self, _: &str) -> bool {
        self.quota.is_some()
    }

    fn exceeded_quota(&self, namespace: &str, change: &ResourceList, growth: &ResourceList) -> Option<String> {
        let own = self.running.iter().filter(|(id, _)| id.namespace == namespace).map(|(_, it)| gpus(&it.binding));
        let sum = own.chain([change, growth].iter().filter_map(|list| Some(list.get(GPU)?.units()))).sum::<i64>();
        (sum > self.quota?).then(|| "over quota".to_owned())
    }
}
