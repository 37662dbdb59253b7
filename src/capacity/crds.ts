import type { CustomResourceDefinition } from "../api/crd.js";
import { crdFor } from "../api/crd-schema.js";
import { MachineCatalogs, MachineReports } from "../api/machine-catalog.js";
import { machineCatalogSchema, machineReportSchema } from "../api/machine-catalog-schema.js";
import { MachineClaims } from "../api/machine-claim.js";
import { machineClaimSchema } from "../api/machine-claim-schema.js";
import { MachineGrants } from "../api/machine-grant.js";
import { machineGrantSchema } from "../api/machine-grant-schema.js";
import { MachineUsages } from "../api/machine-usage.js";
import { machineUsageSchema } from "../api/machine-usage-schema.js";
import type { Manifest } from "../kube/objects.js";

const AGE = { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" } as const;

export function capacityCrds(): Array<CustomResourceDefinition & Manifest> {
  return [
    crdFor(MachineGrants, {
      schema: machineGrantSchema,
      columns: [
        { name: "Namespace", type: "string", jsonPath: ".spec.owner.namespace" },
        { name: "Owner", type: "string", jsonPath: ".spec.owner.name" },
        { name: "Phase", type: "string", jsonPath: ".status.phase" },
        { name: "Message", type: "string", jsonPath: ".status.message" },
        AGE,
      ],
    }),
    crdFor(MachineClaims, {
      schema: machineClaimSchema,
      columns: [
        { name: "Namespace", type: "string", jsonPath: ".spec.machines[0].holder.owner.namespace" },
        { name: "Holder", type: "string", jsonPath: ".spec.machines[0].holder.owner.name" },
        { name: "Type", type: "string", jsonPath: ".spec.offer.type" },
        { name: "Zone", type: "string", jsonPath: ".spec.offer.zone" },
        { name: "Market", type: "string", jsonPath: ".spec.offer.market" },
        { name: "Set", type: "string", jsonPath: ".spec.set" },
        AGE,
      ],
    }),
    crdFor(MachineUsages, { schema: machineUsageSchema }),
    crdFor(MachineCatalogs, { schema: machineCatalogSchema }),
    crdFor(MachineReports, { schema: machineReportSchema }),
  ];
}
