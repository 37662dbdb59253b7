// The backend for Karpenter, as on EKS and AKS. A NodePool serves only as a template: Slipway creates one NodeClaim for
// each machine.
import { CoreEvents } from "../../../api/core.js";
import { NodeClaims, NodePools } from "../../../api/karpenter.js";
import { CLAIM_LABEL } from "../../../api/machine-claim.js";
import { OFFER_LABEL } from "../../../api/offers.js";
import { allow, MANAGE, READ } from "../../../api/rbac.js";
import { isDeleting } from "../../../kube/objects.js";
import { view, watch } from "../../../runtime/index.js";
import { ifReadable } from "../../malformed.js";
import { NodeView } from "../../views.js";
import type { Backend, BackendDefinition, Source } from "../backend.js";
import { instanceOf, resizeNodeClaims } from "./node-claims.js";
import { KARPENTER, sourcesOf } from "./sources.js";

const OfferedPools = view(NodePools, { labels: { matchLabels: { [OFFER_LABEL]: "true" } } });
const OwnNodeClaims = view(NodeClaims, { labels: { matchExpressions: [{ key: CLAIM_LABEL, operator: "Exists" }] } });
const Instances = view(NodeClaims, {
  ...OwnNodeClaims.scope,
  keep: (nodeClaim) => ({ claim: nodeClaim.metadata.labels?.[CLAIM_LABEL], ...instanceOf(nodeClaim) }),
});

export const karpenter: BackendDefinition = {
  name: "karpenter",
  types: [KARPENTER],
  switch: "karpenter",
  rules: [allow(READ, NodePools), allow(MANAGE, NodeClaims), allow(["list"], CoreEvents)],
  sourceViews: [OfferedPools],
  claimTriggers: [watch(OwnNodeClaims, ({ metadata }) => [metadata.labels?.[CLAIM_LABEL]])],
  instanceView: Instances,
  create: (): Backend => ({
    async sources({ cache, events }, { required }): Promise<Source[] | undefined> {
      const pools = cache.list(OfferedPools).filter((pool) => !isDeleting(pool));
      if (!cache.serves(OfferedPools) || (pools.length === 0 && !required)) return undefined;
      const nodes = cache.list(NodeView);
      return pools.flatMap((pool) => ifReadable(pool, { events }, () => sourcesOf(pool, nodes)));
    },
    resize: resizeNodeClaims,
  }),
};
