# Sends each change to the Deployment of hello.yaml to member1 first, and takes it back if it fails there.
apiVersion: rollout.convoy.dev/v1alpha1
kind: RolloutPolicy
metadata:
  name: hello
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: hello}
  stages:
    - name: canary
      targetCluster: {clusterNames: [member1]}
    - name: rest
  progressDeadlineSeconds: 15   # short, for simulated nodes; real pods need minutes
  onFailure: Rollback
