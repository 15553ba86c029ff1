"""What to do about each reason that calls for attention."""

from shunter.spec.kinds.status import MEANINGS, Reason

REMEDIES: dict[str, str] = {
    Reason.INVALID_SPEC: "run `shunter validate -f` on its file, mend the line that it names, and apply it",
    Reason.HOST_NOT_ALLOWED: "change the URL, or add its host to the chart's allowedHosts",
    Reason.SUSPENDED: "remove spec.suspend",
    Reason.INFEASIBLE: "set the limit to the value that the message offers, or add a backend",
    Reason.PLAN_TOO_LARGE: "split the workflow, or move long text into its inputs",
    Reason.BACKEND_NOT_FOUND: "apply that ModelBackend, ask its owner for a grant, or correct the name",
    Reason.WORKFLOW_NOT_FOUND: "apply that AgentWorkflow, or correct the name",
    Reason.CONFIG_MAP_CONFLICT: "delete that ConfigMap, or rename the workflow",
    Reason.RECONCILE_FAILED: "lift the quota or policy that the message names, or read the controller's log",
    Reason.NO_READY_REPLICA: "check the Service's name, and the events and logs of its pods",
    Reason.METRICS_UNAVAILABLE: "try that query or URL, and check spec.engine and what scrapes the server",
    Reason.METRICS_AMBIGUOUS: "set spec.metrics.selector to labels that only this fleet's series have",
    Reason.METRICS_NOT_ALLOWED: "set the chart's prometheus.url, prometheus.allowQueries or metrics.direct",
    Reason.TARGET_NOT_FOUND: "correct spec.scaling.targetRef, or create the workload in this namespace",
    Reason.TARGET_NOT_SCALABLE: "do as the message says, or name another workload in spec.scaling.targetRef",
    Reason.SCALING_CONFLICT: "remove the other writer of replicas, or set spec.scaling.mode: Recommend",
    Reason.SCALING_FAILED: "check the controller's rights, and any admission policy on the workload",
    Reason.GPU_BUDGET: "raise the chart's scaling.gpuBudget, or lower another backend's minReplicas",
    Reason.GPU_COUNT_UNKNOWN: "set spec.scaling.gpusPerReplica",
    Reason.UNSCHEDULABLE: "wait for the node autoscaler, add nodes, or lower spec.scaling.maxReplicas",
    Reason.CALLS_REFUSED: "correct the key in its Secret, or spec.model, or settle the account",
    Reason.CALLS_FAILING: "read the server's log, and check that the routers' pods may reach it",
    Reason.RUNS_FAILING: "list them with `shunter runs`, and give one's id to `shunter blame`",
    Reason.MODEL_CHANGED: "run `shunter profile` again, and apply what it writes",
    Reason.PROFILE_TOO_OLD: "run `shunter profile` again, or raise the backend's maxProfileAge",
    Reason.QUALITY_UNVERIFIED: "run `shunter profile` on the workflow, and apply what it writes",
    Reason.PINNED: "remove spec.pinnedRevision, once the latest edit is fit to serve",
    Reason.REVISION_NOT_FOUND: "pin a revision that `shunter history` lists, or remove spec.pinnedRevision",
    Reason.BACKEND_WITHDRAWN: "restore the backend or its grant, or take it out of spec.backends and resume",
    Reason.GATEWAY_REQUIRED: "have the backend's owner set spec.gateway in its ModelGrant",
    Reason.URL_RESERVED: "ask the URL's owner for a ModelGrant, and name the backend as OWNER/NAME",
    Reason.OVER_QUOTA: "raise the grant's limits, or have the team send less; `shunter status` shows its use",
    Reason.NOT_FLEET_OWNER: "add this namespace to the chart's fleetOwners",
    Reason.LIVE_FIGURES_DIFFER: "run `shunter profile` again, with examples like today's traffic",
    Reason.DISAGREEMENT_OVER_LIMIT: "find what has changed, and run `shunter optimize` again",
    Reason.QUALITY_LOSS_EXCEEDED: "raise maxReplicas, the GPU budget, or spec.objective.maxQualityLoss",
    Reason.QUALITY_LOSS_UNUSED: "give its backends spec.scaling, or remove spec.objective.maxQualityLoss",
}


def remedy_for(reason: str) -> str:
    if reason in REMEDIES:
        return REMEDIES[reason]
    return MEANINGS[Reason(reason)] if reason in MEANINGS else "upgrade this program, which lacks that reason"
