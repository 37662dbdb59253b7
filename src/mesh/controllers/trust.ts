import { type KfDef, kfDefState } from "../../api/kfdef.js";
import { REVIEWED_ANNOTATION } from "../../api/labels.js";
import type { Stored } from "../../kube/objects.js";
import type { Context, Signatures } from "../../runtime/index.js";
import { Waiting } from "../outcomes.js";

/** Whether an operator has begun to apply it. Only an operator can write a status. */
export function wasActedOn(kfdef: KfDef): boolean {
  const { reason, phase } = kfDefState(kfdef);
  return phase !== "New" && reason !== "Unreviewed";
}

/** Throws `Waiting` unless a cluster admin wrote this spec, or an operator has applied it before. */
export async function requireReviewed(
  kfdef: Stored<KfDef>,
  signatures: Signatures<KfDef>,
  context: Context,
): Promise<void> {
  if (signatures.verify(context.cache, kfdef)) return;
  // An unedited spec that is Available has been applied before, so it needs no signature.
  if (kfdef.metadata.generation === 1 && kfDefState(kfdef).phase === "Available")
    return signatures.sign(context.client, kfdef);
  const { name, namespace } = kfdef.metadata;
  const release = `kubectl annotate kfdef ${name} -n ${namespace} --overwrite ${REVIEWED_ANNOTATION}=yes`;
  throw new Waiting(
    "Unreviewed",
    `it was stored while Slipway's webhook was absent. Read it, and then run: ${release}`,
  );
}
