// What the server sends.

interface Id { group: string; kind: string; namespace: string; name: string }
type ListName = "fleet" | "workloads" | "moves" | "rollouts" | "queue" | "drift" | "leftovers" | "tenants";
type Tone = "good" | "bad" | "wait" | "quiet";
type Child = Node | string | false | null | undefined;

interface Paging { all: number; matched: number; page: number; lastPage: number; first: number; last: number }
interface View {
  version: number;
  namespace: string;
  counts: Record<ListName, { all: number; troubled: number } | null>;
  freshness: { isLoaded: boolean; problem: string | null };
  paging: Paging;
  columns: string[];
  rows: unknown[];
  devices: DeviceUse[];
}

interface Usage { usedMillis: number; allMillis: number }
interface ClusterRow {
  name: string;
  isReady: boolean;
  concerns: [reason: string, message: string][];
  oldSince: string | null;
  facts: string[];
  marks: string[];
  readyNodes: number;
  nodes: number;
  cpu: Usage;
  memory: Usage;
  pods: Usage;
  placed: number;
}

interface Cell { state: string; detail: string; replicas: number | null; ready: number | null }
interface WorkloadRow {
  id: Id;
  problem: string | null;
  givenUp: { phase: string; message: string } | null;
  isAtZero: boolean;
  cells: Record<string, Cell>;
}
interface Unbound { rows: { id: Id; cause: Finding | null }[]; more: number }
interface DriftRow { id: Id; condition: { type: string; message: string; lastTransitionTime: string } }
interface LeftoverRow { cluster: string; leftover: { kind: string; namespace?: string; name: string; reason: string } }
interface TenantRow { name: string; problem: string | null; namespaces: string[]; clusters: string[]; subjects: string[] }

interface HeldCopy { clusterName: string; replicas?: number; since: string; message: string }
interface MoveRow {
  id: Id;
  targets: { name: string; replicas?: number }[];
  held: HeldCopy[];
  hasStalled: boolean;
  servesAlone: boolean;
  /** The page adds it. */
  cause?: Finding | undefined;
}

interface DeviceUse { cluster: string; resource: string; used: number; free: number; growsTo: number | null }
interface JobRow {
  id: Id;
  state: string;
  place: number | null;
  priority: number;
  preemptible: boolean;
  submitted: string;
  requests: Record<string, string>;
  clusters: string[];
  waitsFor: string | null;
}

interface Stage {
  name: string;
  state: string;
  clusters?: { name: string; revision: number; state: string; message?: string; step?: { wave: number; tier: string } }[];
  checks?: { name: string; cluster: string; state: string; value?: string; message?: string }[];
}
interface Approval { stage: string; kind: "Start" | "Skip" | "Now"; user: string }
interface RolloutRow {
  id: Id;
  hasNeverStarted: boolean;
  status: {
    policy: string;
    phase: string;
    message: string;
    revision: number;
    goodRevision: number;
    stages?: Stage[];
    pending?: string;
    revisions: { number: number; created: string; outcome: string; change: string; approvals?: Approval[] }[];
  };
}

interface Finding { stage: string; cluster?: string; state: string; message: string; next?: { advice: string; command?: string } }
interface Diagnosis {
  healthy: boolean;
  cause?: Finding;
  findings: Finding[];
  hasReplicas: boolean;
  clusters: { cluster: string; replicas: number | null; message: string }[];
}
interface Why {
  diagnosis: Diagnosis | null;
  rollout: RolloutRow | null;
  history?: { time: string; event: string; change: string; cause: string }[];
  drift?: { cluster: string; diff: string }[];
  isAtZero?: boolean;
}
