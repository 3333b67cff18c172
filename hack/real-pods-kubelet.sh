# shellcheck shell=bash
# Real kubelets with containerd, for scripts to source. They need root, and no image registry.
#
#   kubelet_enter SCRIPT [PROGRAM:PACKAGE...]  gets the programs, and runs the script again in namespaces of its own;
#                                      there, prepares them and a directory $dir for the logs, and returns
#   kubelet_start NODE KUBECONFIG DIR  adds a node to a cluster, and returns when it is Ready
#
# CONVOY_BIN names a directory with convoy and convoyctl; without it they are built. CONVOY_TEST_KEEP=1 keeps the logs,
# as does a failure.
#
# Every node has the image $KUBELET_IMAGE, which holds busybox. Its kubelet asks for no credentials, so it must stay
# inside the network namespace.

KUBELET_IMAGE=convoy.test/busybox:1
kubelet_address=10.250.0.1
kubelet_sockets=()
kubelet_pids=()
# Names what is being checked.
cluster=

kubelet_die() { echo "${0##*/}: $*" >&2 && exit 1; }

# wait_for WHAT COMMAND...
wait_for() {
  local what=$1 deadline=$((SECONDS + 120))
  shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || { "$@" || kubelet_die "waited in vain for $what"; }
    sleep 0.3
  done
}

# expect WHAT EXPECTED SEEN
expect() {
  [[ $3 == "$2" ]] || kubelet_die "$cluster: $1: expected \"$2\", saw \"$3\""
  echo "ok   $cluster: $1"
}

kubelet_enter() {
  if (($$ != 1)); then
    CONVOY_KUBE_BIN=$(hack/tools.sh | tail -n 1)
    export CONVOY_KUBE_BIN PATH=$CONVOY_KUBE_BIN:$PATH
    kubelet_install "${@:2}"
    if [[ -z ${CONVOY_BIN-} ]]; then
      cargo build --locked --workspace --bins
      CONVOY_BIN=$(cd "${CARGO_TARGET_DIR:-target}/debug" && pwd)
    fi
    PATH=$CONVOY_BIN:$PATH
  fi
  kubelet_isolate "$1"
  dir=$(mktemp -d -t convoy-real-pods.XXXXXX)
  federation=$dir/federation
  export KUBECACHEDIR=$dir/cache
  trap kubelet_finish EXIT
  trap 'exit 1' INT TERM
}

kubelet_finish() {
  local status=$?
  kubelet_stop_all
  cp -r /var/log "$dir/pod-logs"
  convoyctl local down --dir "$federation" >/dev/null 2>&1 || true
  if ((status == 0)) && [[ -z ${CONVOY_TEST_KEEP-} ]]; then rm -r "$dir"; else echo "The logs are in $dir" >&2; fi
}

kubelet_install() {
  ((EUID == 0)) || kubelet_die "a kubelet needs root"
  command -v kubelet >/dev/null ||
    kubelet_die "kubelet is not on PATH; hack/tools.sh brings it where micromamba is installed, or else put one in CONVOY_KUBE_BIN"
  local pair missing=()
  for pair in containerd:containerd runc:runc ip:iproute2 iptables:iptables curl:curl jq:jq "$@"; do
    command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
  done
  [[ -x /usr/lib/cni/bridge ]] || missing+=(containernetworking-plugins)
  # The image has no libraries.
  if [[ ! -x /bin/busybox ]] || ldd /bin/busybox >/dev/null 2>&1; then missing+=(busybox-static); fi
  ((${#missing[@]} > 0)) || return 0
  command -v apt-get >/dev/null || kubelet_die "install what Debian calls ${missing[*]}"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

kubelet_isolate() {
  # In a PID namespace of its own, every process ends with the script, however that ends.
  (($$ == 1)) || exec unshare --mount --net --pid --fork --kill-child --mount-proc "$BASH" "$@"

  mount --make-rshared /
  local directory setting
  for directory in /run /var/log /var/lib; do mount -t tmpfs tmpfs "$directory"; done
  # A kubelet sets these for the whole machine.
  for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_max{keys,bytes}; do
    [[ -e /proc/sys/$setting ]] || continue
    cat "/proc/sys/$setting" >"/run/${setting##*/}"
    mount --bind "/run/${setting##*/}" "/proc/sys/$setting"
  done
  # An API server calls a node by its name.
  echo "127.0.0.1 localhost" >/run/hosts
  mount --bind /run/hosts /etc/hosts

  ip link set lo up
  ip link add node0 type veth peer name node1
  ip address add "$kubelet_address/24" dev node0
  ip link set node0 up
  ip link set node1 up
  ip route add default dev node0
  unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
}

# kubelet_image DIR: writes DIR/image.tar
kubelet_image() {
  local root=$1/image/root program
  mkdir -p "$root"/{bin,tmp}
  cp /bin/busybox "$root/bin"
  for program in $(/bin/busybox --list); do [[ $program == busybox ]] || ln -s busybox "$root/bin/$program"; done
  hack/image.sh "$KUBELET_IMAGE" "$root" "$1/image.tar" '{"Env": ["PATH=/bin"], "Cmd": ["sleep", "2147483647"]}'
}

kubelet_start() {
  local node=$1 kubeconfig=$2 logs=$3 number=${#kubelet_sockets[@]}
  local dir=/var/lib/nodes/$node socket=/run/$node/containerd.sock
  mkdir -p "$dir/cni" "$logs"
  echo "$kubelet_address $node" >>/run/hosts
  kubelet_sockets+=("$socket")

  cat >"$dir/cni/10-bridge.conflist" <<JSON
{"cniVersion": "1.0.0", "name": "$node", "plugins": [{
  "type": "bridge", "bridge": "pods$number", "isDefaultGateway": true,
  "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.251.$number.0/24"}]]}
}]}
JSON
  cat >"$dir/containerd.toml" <<TOML
version = 2
root = "$dir/containerd"
state = "/run/$node"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[grpc]
address = "$socket"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$KUBELET_IMAGE"
restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
conf_dir = "$dir/cni"
TOML
  cat >"$dir/kubelet.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$socket
address: $kubelet_address
port: $((10250 + number))
healthzPort: 0
podLogsDir: /var/log/$node
volumePluginDir: $dir/volume-plugins
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard: {memory.available: 1Mi}
failSwapOn: false
imageGCHighThresholdPercent: 100
resolvConf: ""
clusterDNS: [$kubelet_address]
clusterDomain: cluster.local
syncFrequency: 10s
YAML
  containerd --config "$dir/containerd.toml" >"$logs/$node-containerd.log" 2>&1 &
  kubelet_image "$dir"
  wait_for "containerd of $node" ctr --address "$socket" version
  ctr --address "$socket" --namespace k8s.io images import "$dir/image.tar" >/dev/null
  kubelet --config "$dir/kubelet.yaml" --kubeconfig "$kubeconfig" --root-dir "$dir/kubelet" --cert-dir "$dir/pki" \
    --hostname-override "$node" --node-ip "$kubelet_address" >"$logs/$node-kubelet.log" 2>&1 &
  kubelet_pids+=($!)
  wait_for "node $node" kubectl --kubeconfig "$kubeconfig" wait --for condition=Ready --timeout 5s "node/$node"
}

kubelet_stop_all() {
  local socket task
  ((${#kubelet_pids[@]} == 0)) || kill "${kubelet_pids[@]}" 2>/dev/null || true
  for socket in "${kubelet_sockets[@]}"; do
    for task in $(ctr --address "$socket" --namespace k8s.io tasks list --quiet); do
      ctr --address "$socket" --namespace k8s.io tasks delete --force "$task" >/dev/null 2>&1 || true
    done
  done
}
