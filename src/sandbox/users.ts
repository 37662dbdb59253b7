import { Namespaces } from "../api/core.js";
import { RoleBindings } from "../api/rbac.js";
import { USER_ROLE } from "../operator/install/rbac.js";
import type { ControlPlane } from "./control-plane/control-plane.js";

/** Makes a namespace and a user who holds only the documented role in it. Returns the path of their kubeconfig. */
export async function addUser(plane: ControlPlane, user: string, namespace: string): Promise<string> {
  await plane.admin.apply(Namespaces, { metadata: { name: namespace } });
  await plane.admin.apply(RoleBindings, {
    metadata: { name: user, namespace },
    roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: USER_ROLE },
    subjects: [{ kind: "User", name: user }],
  });
  return plane.writeKubeconfig(user, { user }, { namespace });
}
