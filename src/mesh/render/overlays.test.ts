import { expect, it } from "vitest";
import { flatten } from "./overlays.js";

it("lets the first overlay win for images and names, and the last for labels", () => {
  const overlay = (by) => ({
    bases: ["../base"],
    resources: [`${by}.yaml`],
    images: [{ name: "web", newTag: by }],
    namePrefix: by,
    namespace: by,
    commonLabels: { by, [by]: "yes" },
  });
  expect(flatten("../base", [overlay("a"), overlay("b")], "team")).toEqual({
    resources: ["../base", "a.yaml", "b.yaml"],
    images: [{ name: "web", newTag: "a" }],
    namePrefix: "a",
    namespace: "team",
    commonLabels: { by: "b", a: "yes", b: "yes" },
  });
});
