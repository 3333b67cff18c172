#!/usr/bin/env bash
# Checks logs, exec, attach, port-forward, promote, why, a metric check and a MultiClusterService against real pods, in
# a push member and in a pull member.
# It needs root, and installs containerd and a few other Debian packages if they are missing. All that it starts runs
# in mount, network and PID namespaces of its own.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=hack/real-pods-kubelet.sh
source hack/real-pods-kubelet.sh

kubelet_enter hack/real-pods.sh
export KUBECONFIG=$federation/hub.kubeconfig

in_member() { kubectl --kubeconfig "$federation/$cluster.kubeconfig" --namespace "$namespace" "$@"; }
through_hub() { timeout --foreground 60 convoyctl --namespace "$namespace" "$1" --cluster "$cluster" "${@:2}"; }
containers() {
  in_member get pods -o json |
    jq -c '[.items[] | [.metadata.uid, .metadata.deletionTimestamp, (.status.containerStatuses[] | .containerID, .restartCount)]]'
}

# A web server whose page is a ConfigMap, and whose first process answers each line of its input.
start_workload() {
  in_member create namespace "$namespace"
  in_member create configmap page --from-literal "index.html=page of $cluster"
  in_member create -f - <<YAML
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      volumes: [{name: page, configMap: {name: page}}]
      containers:
      - name: web
        image: $KUBELET_IMAGE
        stdin: true
        volumeMounts: [{name: page, mountPath: /www}]
        command: [sh, -c, 'httpd -p 8080 -h /www; echo started in $cluster; while read -r line; do echo "heard \$line"; done']
YAML
  in_member rollout status deployment/web --timeout 2m
}

check_streams() {
  local port
  expect logs "started in $cluster" "$(through_hub logs deployment/web)"
  expect exec "page of $cluster" "$(through_hub exec deployment/web -- cat /www/index.html)"
  expect "exec's exit code" 7 "$(through_hub exec deployment/web -- sh -c 'exit 7' 2>/dev/null || echo $?)"
  head -c 8M /dev/urandom >"$dir/payload"
  expect "8 MiB through exec and back" "$(sha256sum <"$dir/payload")" \
    "$(through_hub exec -i deployment/web -- cat <"$dir/payload" | sha256sum)"
  expect "exec over SPDY" spdy "$(KUBECTL_REMOTE_COMMAND_WEBSOCKETS=false through_hub exec deployment/web -- echo spdy)"

  # These run until the script ends. A pod drops what it prints before anyone is attached, so the line is repeated.
  through_hub logs --follow deployment/web >"$dir/$cluster.followed" 2>&1 &
  wait_for "the followed log" grep -q started "$dir/$cluster.followed"
  while echo ping; do sleep 0.3; done | through_hub attach -iq deployment/web >"$dir/$cluster.attached" 2>&1 &
  wait_for "an answer to attach" grep heard "$dir/$cluster.attached"
  expect attach "heard ping" "$(head -n 1 "$dir/$cluster.attached")"
  wait_for "a new line in the followed log" grep heard "$dir/$cluster.followed"
  expect "logs --follow" "heard ping" "$(sed -n 2p "$dir/$cluster.followed")"

  through_hub port-forward deployment/web :8080 >"$dir/$cluster.forwarded" 2>&1 &
  wait_for "a forwarded port" grep 127.0.0.1: "$dir/$cluster.forwarded"
  port=$(sed -n 's/^Forwarding from 127.0.0.1:\([0-9]*\).*/\1/p' "$dir/$cluster.forwarded")
  expect port-forward "page of $cluster" "$(curl --silent --max-time 20 "http://127.0.0.1:$port/")"
}

check_promotion() {
  local before
  before=$(containers)
  through_hub promote namespace "$namespace" >/dev/null
  through_hub promote deployment web --dependencies >/dev/null
  wait_for "the Deployment's adoption" convoyctl why --namespace "$namespace" deployment/web
  wait_for "the ConfigMap's adoption" convoyctl why --namespace "$namespace" configmap/page
  in_member rollout status deployment/web --timeout 1m >/dev/null
  expect "promote adopts both objects" "Y Y" \
    "$(convoyctl get --namespace "$namespace" -s members -C "$cluster" deployment/web configmap/page --no-headers | awk '{print $NF}' | xargs)"
  expect "promote starts no rollout" 1 "$(in_member get replicasets -o name | wc -l)"
  expect "promote restarts no container" "$before" "$(containers)"
}

# diagnose NAME CAUSE CONTAINER [VOLUMES]: places a Deployment that cannot run, and waits for `why` to name the cause.
diagnose() {
  local name=$1 cause=$2
  kubectl create --namespace "$namespace" -f - >/dev/null <<YAML
apiVersion: apps/v1
kind: Deployment
metadata: {name: $name}
spec:
  selector: {matchLabels: {app: $name}}
  template:
    metadata: {labels: {app: $name}}
    spec: {terminationGracePeriodSeconds: 1, volumes: [${4-}], containers: [{name: main, image: $KUBELET_IMAGE, $3}]}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: $name}
spec:
  resourceSelectors: [{apiVersion: apps/v1, kind: Deployment, name: $name}]
  placement: {clusterAffinity: {clusterNames: [$cluster]}}
YAML
  names_the_cause() {
    local status=0
    convoyctl why --namespace "$namespace" "deployment/$name" >"$dir/why" || status=$?
    cat "$dir/why"
    ((status == 1)) && [[ $(head -n 3 "$dir/why") =~ $cause ]]
  }
  wait_for "why to say \"$cause\"" names_the_cause
  echo "ok   $cluster: $(head -n 2 "$dir/why" | tr '\n' ' ')"
}

check_diagnoses() {
  diagnose crashes 'code 42' "command: [sh, -c, 'echo last words; exit 42']"
  expect "logs finds the cluster" "last words" "$(convoyctl logs --namespace "$namespace" deployment/crashes)"
  diagnose env 'absent-env' 'command: [sleep, 1h], envFrom: [{secretRef: {name: absent-env}}]'
  diagnose mount 'absent-file' 'command: [sleep, 1h], volumeMounts: [{name: keys, mountPath: /keys}]' \
    '{name: keys, secret: {secretName: absent-file}}'
  diagnose unready '[Rr]eadiness probe' 'command: [sleep, 1h], readinessProbe: {tcpSocket: {port: 81}, periodSeconds: 1}'
  diagnose typo 'no-such-program' 'command: [no-such-program]'
  kubectl delete --namespace "$namespace" deployment crashes env mount unready typo >/dev/null
}

# The web server stands in for a Prometheus. An API server proxies only to a real pod's address.
check_metric_provider() {
  local answer='{"status": "success", "data": {"resultType": "scalar", "result": [0, "0.25"]}}'
  in_member exec -i deployment/web -- sh -c 'mkdir -p /metrics/api/v1; cat >/metrics/api/v1/query; httpd -p 9090 -h /metrics' <<<"$answer"
  in_member expose deployment web --name prometheus --port 9090 >/dev/null
  kubectl create --namespace "$namespace" -f - >/dev/null <<YAML
apiVersion: rollout.convoy.dev/v1alpha1
kind: MetricProvider
metadata: {name: $cluster}
spec: {prometheus: {service: {namespace: $namespace, name: prometheus}}}
---
apiVersion: rollout.convoy.dev/v1alpha1
kind: RolloutPolicy
metadata: {name: web}
spec:
  resourceSelectors: [{apiVersion: v1, kind: ConfigMap, name: page}]
  stages: [{name: all, checks: [{name: errors, provider: $cluster, query: errors, max: "0.5", intervalSeconds: 1}]}]
  progressDeadlineSeconds: 30
YAML
  rollout_status() { convoyctl rollout status --namespace "$namespace" configmap/page; }
  wait_for "the first revision" rollout_status
  kubectl patch --namespace "$namespace" configmap page --patch '{"data": {"more": "text"}}' >/dev/null
  has_passed() { rollout_status >"$dir/rollout" && grep -F 0.25 "$dir/rollout"; }
  wait_for "a check that passes" has_passed
  echo "ok   $cluster: a check reads the member's Service"
}

# The pods of member1 back a Service that is called in member2. Only member2 has a kube-proxy, as both share one kernel.
check_shared_service() {
  local address
  kube-proxy --kubeconfig "$federation/member2.kubeconfig" --hostname-override member2-real --conntrack-max-per-core 0 \
    --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0 >"$federation/logs/kube-proxy.log" 2>&1 &
  kubectl create --namespace shop-member1 -f - >/dev/null <<YAML
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}}
---
apiVersion: networking.karmada.io/v1alpha1
kind: MultiClusterService
metadata: {name: web}
spec: {types: [CrossCluster], providerClusters: [{name: member1}], consumerClusters: [{name: member2}]}
YAML
  wait_for "the Service in member2" in_member get --namespace shop-member1 service web
  address=$(in_member get --namespace shop-member1 service web -o 'jsonpath={.spec.clusterIP}')
  call() { in_member exec deployment/web -- timeout 3 wget -qO- "http://$address/"; }
  wait_for "an answer from member1" call
  expect "a pod's request crosses to member1" "page of member1" "$(call)"
  kubectl delete --namespace shop-member1 multiclusterservice web >/dev/null
  is_cut_off() { ! call; }
  wait_for "the endpoints to be withdrawn" is_cut_off
}

convoyctl local up --dir "$federation" --members 2 --pull-members 1 --nodes 0 -- --feature-gates=MultiClusterService=true >/dev/null
# It would report on the real nodes' pods too.
kill "$(jq '."node-simulator"' "$federation/pids.json")"

for mode in Push Pull; do
  cluster=$(convoyctl get clusters -o "jsonpath={.items[?(@.spec.syncMode==\"$mode\")].metadata.name}")
  [[ -n $cluster ]] || kubelet_die "the federation has no $mode member"
  namespace=shop-$cluster
  echo "== $cluster ($mode)"
  kubelet_start "$cluster-real" "$federation/$cluster.kubeconfig" "$federation/logs"
  start_workload >/dev/null
  wait_for "the proxy" through_hub api-versions -s members
  check_streams
  check_promotion
  check_diagnoses
  check_metric_provider
done
check_shared_service
echo "All checks passed."
