import { defineKind, type Kind } from "../kube/kind.js";
import type { Configured } from "./service-mesh.js";

export const Authorinos = defineKind<Configured>("operator.authorino.kuadrant.io/v1beta1", "Authorino", "authorinos");

const authConfigs = (version: string): Kind<Configured> =>
  defineKind(`authorino.kuadrant.io/${version}`, "AuthConfig", "authconfigs");

export const AuthConfigs = authConfigs("v1beta3");
/** Newest first. */
export const AuthConfigVersions = [AuthConfigs, authConfigs("v1beta2"), authConfigs("v1beta1")];
