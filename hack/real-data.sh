#!/usr/bin/env bash
# Moves a PostgreSQL that is taking writes between members with real kubelets, and checks that no acknowledged row is lost:
# through a pull member, with the hub killed, and by the commands of docs/retiring.md. A full destination and a corrupted
# transfer must each end with the old copy serving.
# It needs root, and installs Debian packages if they are missing. All that it starts runs in namespaces of its own.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=hack/real-pods-kubelet.sh
source hack/real-pods-kubelet.sh

kubelet_enter hack/real-data.sh rsync:rsync pg_ctlcluster:postgresql
export KUBECONFIG=$federation/hub.kubeconfig
members=(member1 member2 member3)
postgres=$(printf '%s\n' /usr/lib/postgresql/*/bin | tail -n 1)
volumes=0

in_member() { kubectl --kubeconfig "$federation/$1.kubeconfig" --namespace shop "${@:2}"; }
binding() { kubectl get --namespace shop resourcebinding db-statefulset -o json; }
phase_is() { [[ $(binding | jq -r '.metadata.annotations["convoy.dev/data-move"] // "{}" | fromjson.phase') == "$1" ]]; }
held_for() {
  local held
  held=$(binding | jq -r '.status.heldCopies[]? | "\(.reason): \(.message)"')
  echo "$held"
  [[ $held =~ $1 ]]
}
sql() { PGCONNECT_TIMEOUT=2 timeout 20 "$postgres/psql" --host "$(cat "$dir/address")" --username shop postgres -Atqc "$1"; }

# The hub copies slowly enough to be killed meanwhile.
start_hub() {
  convoyctl local up --dir "$federation" --members 3 --pull-members 1 --nodes 0 -- --data-copy-rate=20Mi "--data-copy-image=$1" >/dev/null
  # It would report on the real nodes' pods too.
  kill "$(jq '."node-simulator"' "$federation/pids.json")"
}

# import_image NAME: gives every node the files of $dir/root as an image, with busybox for all else.
import_image() {
  local member
  cp -a "/var/lib/nodes/member1-real/image/root/." "$dir/root"
  hack/image.sh "$1" "$dir/root" "$dir/image.tar" "{\"Env\": [\"PATH=/usr/local/bin:/bin:$postgres\"]}"
  for member in "${members[@]}"; do
    ctr --address "/run/$member-real/containerd.sock" --namespace k8s.io images import "$dir/image.tar" >/dev/null
  done
}

make_images() {
  hack/rootfs.sh "$dir/root" "$(command -v rsync)"
  import_image convoy.test/copy:1
  # This one changes a byte each time that it has copied, and hides that from a comparison of sizes and times.
  mv "$dir/root/usr/local/bin/rsync"{,.real}
  cat >"$dir/root/usr/local/bin/rsync" <<'SCRIPT'
#!/bin/sh
rsync.real "$@" || exit
case "$*" in *--server* | *--dry-run*) exit ;; esac
touch -r pg/PG_VERSION /dev/shm/time
printf x | dd of=pg/PG_VERSION conv=notrunc 2>/dev/null
touch -r /dev/shm/time pg/PG_VERSION
SCRIPT
  chmod +x "$dir/root/usr/local/bin/rsync"
  import_image convoy.test/copy:corrupting
  rm -r "$dir/root"
  hack/rootfs.sh "$dir/root" "$postgres"/{postgres,initdb,pg_isready}
  rm "$dir/root"/usr/local/bin/*
  tar -cP "${postgres%/bin}"/{bin,lib/*.so} /usr/share/postgresql | tar -x -C "$dir/root" 2>/dev/null
  import_image convoy.test/postgres:1
}

# add_volume MEMBER SIZE: the member's only free volume, of that real size.
add_volume() {
  local path=/var/lib/volumes/$((++volumes))
  mkdir -p "$path"
  mount -t tmpfs -o "size=$2" tmpfs "$path"
  in_member "$1" create -f - >/dev/null <<YAML
apiVersion: v1
kind: PersistentVolume
metadata: {name: volume-$volumes}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  local: {path: $path}
  nodeAffinity: {required: {nodeSelectorTerms: [matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]]}}
YAML
}

start_database() {
  kubectl create namespace shop >/dev/null
  kubectl create --namespace shop -f - >/dev/null <<YAML
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: db}
spec:
  resourceSelectors: [{apiVersion: apps/v1, kind: StatefulSet, name: db}]
  placement: {spreadConstraints: [{spreadByField: cluster, minGroups: 1, maxGroups: 1}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, annotations: {convoy.dev/data: copy}}
spec:
  selector: {matchLabels: {app: db}}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  volumeClaimTemplates: [{metadata: {name: rows}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
  template:
    metadata: {labels: {app: db}}
    spec:
      securityContext:
        {runAsUser: 65532, runAsGroup: 65532, runAsNonRoot: true, fsGroup: 65532, fsGroupChangePolicy: OnRootMismatch,
         seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: db
        image: convoy.test/postgres:1
        env: [{name: PGDATA, value: /rows/pg}]
        volumeMounts: [{name: rows, mountPath: /rows}]
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        readinessProbe: {exec: {command: [pg_isready, --host, 127.0.0.1, --username, shop]}, periodSeconds: 1}
        command: [sh, -ec]
        args:
        - |
          [ -e /rows/pg/PG_VERSION ] || { initdb --username shop --data-checksums && echo host all all all trust >>/rows/pg/pg_hba.conf; }
          exec postgres -h 0.0.0.0 -k ""
YAML
}

# Prints the member that serves, and notes the database's address.
locate() {
  local member address
  for member in "${members[@]}"; do
    address=$(in_member "$member" get pod db-0 -o json 2>/dev/null |
      jq -r 'select(.status.containerStatuses[0].ready and (.metadata.deletionTimestamp | not)).status.podIP') || continue
    [[ -z $address ]] || { echo "$address" >"$dir/address" && echo "$member"; }
  done
}
serves_in() { [[ $(locate) == "$1" ]]; }

keep_writing() {
  local row=0
  while ((++row)); do
    if sql "insert into orders values ($row)" 2>/dev/null; then echo "$row" >>"$dir/acknowledged"; else locate >/dev/null; fi
    sleep 0.1
  done
}

# check_rows WHAT MEMBER
check_rows() {
  local before
  cluster=$2
  wait_for "the database in $2" serves_in "$2"
  before=$(wc -l <"$dir/acknowledged")
  has_written() { (($(wc -l <"$dir/acknowledged") > before)); }
  wait_for "a new row" has_written
  sort "$dir/acknowledged" >"$dir/expected"
  expect "$1: none of $before rows is lost" "" "$(comm -23 "$dir/expected" <(sql 'select id from orders' | sort))"
  expect "$1: the table that is not written is whole" 300000 "$(sql 'select count(*) from archive')"
}

# only_to MEMBER: a drain then has one destination.
only_to() {
  local member
  convoyctl uncordon "$1" >/dev/null
  for member in "${members[@]}"; do [[ $member == "$1" ]] || convoyctl cordon "$member" >/dev/null; done
}

start_hub convoy.test/copy:1
for member in "${members[@]}"; do kubelet_start "$member-real" "$federation/$member.kubeconfig" "$federation/logs"; done
make_images
only_to member2
add_volume member2 1G
start_database
wait_for "the database" serves_in member2
sql "create table orders (id int primary key); create table archive as select md5(n::text) from generate_series(1, 300000) n"
touch "$dir/acknowledged"
keep_writing &
check_rows "the start" member2

only_to member3
add_volume member3 20M
pod=$(in_member member2 get pod db-0 -o 'jsonpath={.metadata.uid}')
convoyctl drain member2 --timeout 2m >/dev/null 2>&1 || true
wait_for "the hold" held_for "CannotCopy.*The destination is full"
check_rows "a full destination" member2
expect "a full destination stops nothing" "$pod" "$(in_member member2 get pod db-0 -o 'jsonpath={.metadata.uid}')"
convoyctl uncordon member2 >/dev/null
wait_for "the move to be called off" phase_is null

start_hub convoy.test/copy:corrupting
add_volume member3 1G
convoyctl drain member2 --timeout 3m >/dev/null 2>&1 || true
wait_for "the return" held_for "CopyFailed.*checksums"
check_rows "a corrupted transfer" member2

start_hub convoy.test/copy:1
add_volume member3 1G
convoyctl release statefulset/db --namespace shop >/dev/null
wait_for "the second try" held_for CopyingData
convoyctl drain member2
check_rows "a drain into a pull member" member3

only_to member1
add_volume member1 1G
convoyctl drain member3 --timeout 1s >/dev/null 2>&1 || true
for moment in "held_for MiB/s" "phase_is Copying"; do
  # shellcheck disable=SC2086 # It is a command with its argument.
  wait_for "the copy" $moment
  kill -KILL "$(jq '."convoy-hub"' "$federation/pids.json")"
  sleep 1
  start_hub convoy.test/copy:1
done
convoyctl drain member3
check_rows "a drain with the hub killed twice" member1

convoyctl leftovers member2 --namespace shop --delete pvc/rows-db-0
add_volume member2 1G
convoyctl uncordon member1 >/dev/null
convoyctl uncordon member2 >/dev/null
kubectl label namespace shop pod-security.kubernetes.io/enforce=restricted >/dev/null
kubectl annotate --namespace shop statefulset/db convoy.dev/data- >/dev/null
# shellcheck disable=SC2016 # These are the page's fences.
(cd "$federation" && bash -eux) < <(sed -n '/^```sh$/,/^```$/{/^```/!p}' docs/retiring.md)
check_rows "the manual's steps, under the level restricted" member2
echo "All checks passed."
