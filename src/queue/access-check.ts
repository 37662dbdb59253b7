import { type AppWrapper, AppWrappers, MACHINE_TYPES_LABEL, MARKET_ANNOTATION } from "../api/appwrapper.js";
import { type ResourceAttributes, userMay } from "../api/rbac.js";
import { placementOf } from "../api/reasons.js";
import type { Kind } from "../kube/kind.js";
import type { Manifest } from "../kube/objects.js";
import { wrapperGroups } from "../placement/demand.js";
import { groupOf } from "../placement/templates.js";
import { admit, defineWebhook, deny, type Webhook } from "../runtime/index.js";
import { sameJson, valueAt } from "../support/json.js";
import { ReplyCache } from "../support/reply-cache.js";
import { KindResolver, objectsOf, requireItems, titleOf } from "./allow-list.js";
import type { QueueSettings } from "./settings.js";

export const ACCESS_CHECK_NAME = "appwrappers.queue.slipway.dev";

/**
 * How long an allowed access review is reused, since a burst from one author repeats the same review. A denial is never
 * reused.
 */
const ALLOWED_MS = 1000;

/** The metadata that says which machines a wrapper gets. */
const MACHINE_CHOICES = [
  ["labels", MACHINE_TYPES_LABEL],
  ["annotations", MARKET_ANNOTATION],
] as const;

/** Admits a wrapper only from someone who could create each of its items themselves. */
export function accessCheck(settings: () => QueueSettings): Webhook {
  const kinds = new KindResolver();
  const answers = new ReplyCache();
  const may: typeof userMay = async (client, user, action) => {
    const key = JSON.stringify([user, action]);
    const allowed = await answers.get(key, () => userMay(client, user, action), { ms: ALLOWED_MS });
    if (!allowed) answers.forget(key);
    return allowed;
  };
  return defineWebhook<AppWrapper>(AppWrappers, {
    type: "validating",
    name: ACCESS_CHECK_NAME,
    path: "/validate/appwrappers",
    // `signingWebhooks` runs this review for a new wrapper.
    operations: ["UPDATE"],
    coversOwnNamespace: true,
    // Only these updates call the webhook. Others, such as the removal of a finalizer, must work while the operator is
    // down.
    matchConditions: [
      {
        name: "items-change",
        expression: [
          "object.spec.resources != oldObject.spec.resources",
          ...MACHINE_CHOICES.map(
            ([map, key]) => `object.metadata.?${map}[?"${key}"] != oldObject.metadata.?${map}[?"${key}"]`,
          ),
        ].join(" || "),
      },
    ],
    async review({ object: wrapper, oldObject, namespace, userInfo }, { client }) {
      const changed = MACHINE_CHOICES.find(
        ([map, key]) => wrapper.metadata[map]?.[key] !== oldObject?.metadata[map]?.[key],
      );
      if (changed && oldObject?.status?.canrun) {
        return deny(`${changed[1]} cannot change while the AppWrapper is dispatched; delete it and create it again`);
      }
      if (oldObject && sameJson(oldObject.spec.resources, wrapper.spec.resources)) return admit();
      if (oldObject?.status?.canrun && !correctsImages(oldObject, wrapper)) {
        return deny("spec.resources cannot change while the AppWrapper is dispatched; delete it and create it again");
      }
      requireItems(wrapper);
      wrapperGroups(wrapper);
      const reviewed = new Set<string>();
      for (const object of objectsOf(wrapper)) {
        const kind = await kinds.permitted(client, object, { namespace, allowedKinds: settings().allowedKinds });
        for (const right of rightsFor(object, kind)) {
          const name = [right.resource, right.subresource].filter(Boolean).join("/");
          if (reviewed.has(`${right.group} ${name}`)) continue;
          reviewed.add(`${right.group} ${name}`);
          if (await may(client, userInfo, { ...right, namespace })) continue;
          const unknown = kind ? "" : ` (the cluster does not serve ${object.kind} in ${object.apiVersion})`;
          return deny(
            `${userInfo.username} may not create ${name} in ${namespace}, so may not wrap ${titleOf(object)}${unknown}`,
          );
        }
      }
      return admit();
    },
  });
}

/** A wrapper whose pods cannot start on its machines may have its images corrected. It is then dispatched again. */
function correctsImages(before: AppWrapper, after: AppWrapper): boolean {
  const stuck = placementOf(before) === "Machines" && Boolean(before.status?.pending) && !before.status?.running;
  const withoutImages = ({ spec }: AppWrapper): unknown =>
    JSON.parse(JSON.stringify(spec.resources, (key, value: unknown) => (key === "image" ? undefined : value)));
  return stuck && sameJson(withoutImages(before), withoutImages(after));
}

function rightsFor(object: Manifest, kind: Kind | undefined): ResourceAttributes[] {
  const create = { verb: "create", group: groupOf(object), resource: kind?.plural ?? "*" };
  // OpenShift requires an extra permission from whoever chooses a Route's host or certificate.
  const chosen = [
    ["host"],
    ["tls", "certificate"],
    ["tls", "key"],
    ["tls", "caCertificate"],
    ["tls", "destinationCACertificate"],
    ["tls", "externalCertificate"],
  ];
  const custom = create.group === "route.openshift.io" && chosen.some((path) => valueAt(object, ["spec", ...path]));
  return custom ? [create, { ...create, subresource: "custom-host" }] : [create];
}
