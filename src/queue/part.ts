import { AppWrappers } from "../api/appwrapper.js";
import { Nodes } from "../api/core.js";
import { MachineGrants } from "../api/machine-grant.js";
import { PriorityClasses } from "../api/priority-class.js";
import { QueueReports } from "../api/queue-report.js";
import { LimitRanges, ResourceQuotas } from "../api/quota.js";
import { allow, MANAGE, READ, SubjectAccessReviews } from "../api/rbac.js";
import { RUN_RULES } from "../api/run.js";
import { NodeResourceTopologies } from "../api/topology.js";
import { WATCHED_KINDS } from "../placement/item-state.js";
import {
  type Controller,
  type Installation,
  type Part,
  Signatures,
  signingWebhooks,
  type Webhook,
} from "../runtime/index.js";
import { accessCheck } from "./access-check.js";
import { KindResolver, parseResource } from "./allow-list.js";
import { dispatchController } from "./controllers/dispatch-loop.js";
import { STOPPED_BY } from "./controllers/items.js";
import { lifecycleController } from "./controllers/lifecycle.js";
import { PendingDecisions } from "./controllers/pending-decisions.js";
import { QueueReporter } from "./controllers/queue-reports.js";
import { waitReasonController } from "./controllers/wait-reasons.js";
import { appWrapperCrd, queueReportCrd } from "./crd.js";
import { type QueueSettings, queueSettings } from "./settings.js";
import { wasTrusted } from "./trust.js";

export const part: Part<QueueSettings> = {
  name: "queue",
  settings: queueSettings,
  install({ settings, namespace }): Installation {
    const wrapped = settings().allowedKinds.map(parseResource);
    const routes = wrapped.filter(({ group }) => group === "route.openshift.io");
    const stoppable = wrapped.filter((kind) =>
      STOPPED_BY.some(({ group, plural }) => group === kind.group && plural === kind.plural),
    );
    return {
      crds: [appWrapperCrd, queueReportCrd],
      rules: [
        ...[AppWrappers, MachineGrants, Nodes, ResourceQuotas, LimitRanges].map((kind) => allow(READ, kind)),
        ...[...WATCHED_KINDS, NodeResourceTopologies, PriorityClasses].map((kind) => allow(["list", "watch"], kind)),
        allow([...MANAGE, "update"], QueueReports),
        allow(["patch"], AppWrappers),
        allow(["patch"], AppWrappers, { subresource: "status" }),
        allow(["update"], AppWrappers, { subresource: "finalizers" }),
        allow(["create"], SubjectAccessReviews),
        ...wrapped.map((kind) => allow(["create", "get", "delete"], kind)),
        ...stoppable.map((kind) => allow(["patch"], kind)),
        ...routes.map((kind) => allow(["create"], kind, { subresource: "custom-host" })),
      ],
      ownNamespaceRules: new Signatures(AppWrappers, namespace).rules,
      userRules: [allow([...MANAGE, "update"], AppWrappers), allow(READ, QueueReports), ...RUN_RULES],
      viewerRules: [allow(READ, AppWrappers), allow(READ, QueueReports)],
    };
  },
  controllers({ settings, namespace }): Controller[] {
    const [decisions, reporter, kinds] = [new PendingDecisions(), new QueueReporter(), new KindResolver()];
    const signatures = new Signatures(AppWrappers, namespace);
    return [
      signatures.acceptor(wasTrusted),
      dispatchController(settings, { decisions, reporter, kinds, signatures }),
      reporter.controller(),
      lifecycleController(settings, decisions, kinds, signatures),
      waitReasonController(settings, decisions),
    ];
  },
  webhooks({ settings, namespace }): Webhook[] {
    return signingWebhooks(
      new Signatures(AppWrappers, namespace),
      accessCheck(settings),
      ({ spec }) => spec?.resources,
    );
  },
};
