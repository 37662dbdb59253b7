import { AppWrappers } from "../api/appwrapper.js";
import { Nodes } from "../api/core.js";
import { MachineGrants } from "../api/machine-grant.js";
import { LimitRanges, ResourceQuotas } from "../api/quota.js";
import { allow, MANAGE, READ, SubjectAccessReviews } from "../api/rbac.js";
import { NodeResourceTopologies } from "../api/topology.js";
import { WATCHED_KINDS } from "../placement/item-state.js";
import {
  type Controller,
  type Installation,
  markingWebhook,
  type Part,
  ReviewMarks,
  type Webhook,
} from "../runtime/index.js";
import { accessCheck } from "./access-check.js";
import { KindResolver, parseResource } from "./allow-list.js";
import { appWrapperCrd } from "./crd.js";
import { decideController } from "./decide.js";
import { Decisions } from "./decisions.js";
import { STOPPED_BY } from "./items.js";
import { reportController } from "./report.js";
import { wasTrusted } from "./review.js";
import { runController } from "./run.js";
import { type QueueSettings, queueSettings } from "./settings.js";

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
      crds: [appWrapperCrd],
      rules: [
        ...[AppWrappers, MachineGrants, Nodes, ResourceQuotas, LimitRanges].map((kind) => allow(READ, kind)),
        ...[...WATCHED_KINDS, NodeResourceTopologies].map((kind) => allow(["list", "watch"], kind)),
        allow(["patch"], AppWrappers),
        allow(["patch"], AppWrappers, { subresource: "status" }),
        allow(["update"], AppWrappers, { subresource: "finalizers" }),
        allow(["create"], SubjectAccessReviews),
        ...wrapped.map((kind) => allow(["create", "get", "delete"], kind)),
        ...stoppable.map((kind) => allow(["patch"], kind)),
        ...routes.map((kind) => allow(["create"], kind, { subresource: "custom-host" })),
      ],
      ownNamespaceRules: new ReviewMarks(AppWrappers, namespace).rules,
      userRules: [allow([...MANAGE, "update"], AppWrappers)],
      viewerRules: [allow(READ, AppWrappers)],
    };
  },
  controllers({ settings, namespace }): Controller[] {
    const [decisions, kinds] = [new Decisions(), new KindResolver()];
    const marks = new ReviewMarks(AppWrappers, namespace);
    return [
      marks.acceptor(wasTrusted),
      decideController(settings, decisions, kinds, marks),
      runController(settings, decisions, kinds, marks),
      reportController(settings, decisions),
    ];
  },
  webhooks({ settings, namespace }): Webhook[] {
    const check = accessCheck(settings);
    return [check, markingWebhook(new ReviewMarks(AppWrappers, namespace), check, ({ spec }) => spec?.resources)];
  },
};
