import { expect, it } from "vitest";
import { ConfigMaps } from "../../api/core.js";
import { Store } from "./store.js";
import { view } from "./view.js";

const object = (name, uid, resourceVersion, data = {}) => ({ metadata: { name, uid, resourceVersion }, data });

function storeOf(source = ConfigMaps) {
  const changes = [];
  const errors = [];
  const store = new Store(source, (error) => errors.push(error.message));
  const label = (item) => (item ? `${item.metadata.uid}@${item.metadata.resourceVersion}` : "none");
  store.subscribe((before, after) => changes.push(`${label(before)} > ${label(after)}`));
  const put = (item) => store.set(item.metadata.name, store.project(item));
  return { store, changes, errors, put };
}

it("reports only the differences of a relist", () => {
  const { store, changes, put } = storeOf();
  for (const name of ["same", "edited", "gone", "reborn"]) put(object(name, name, "1"));
  changes.length = 0;
  const listed = [object("same", "same", "1"), object("edited", "edited", "2"), object("reborn", "twin", "2")];
  store.replace(new Map(listed.map((item) => [item.metadata.name, item])));
  expect(changes).toEqual(["gone@1 > none", "edited@1 > edited@2", "reborn@1 > none", "none > twin@2"]);
});

it("keeps only what the view asks for, and is silent about the rest", () => {
  const { store, changes, put } = storeOf(view(ConfigMaps, { keep: ({ data }) => ({ size: data.size }) }));
  put(object("a", "a", "1", { size: "1", noise: "x" }));
  put(object("a", "a", "2", { size: "1", noise: "y" }));
  expect(changes).toEqual(["none > a@1"]);
  expect(store.get("a")).toEqual({
    apiVersion: "v1",
    kind: "ConfigMap",
    size: "1",
    metadata: { name: "a", uid: "a", resourceVersion: "2" },
  });
});

it("keeps an index current", () => {
  const { store, put } = storeOf();
  const byColour = ({ data }) => [data.colour];
  const names = (colour) => store.lookup(byColour, colour).map(({ metadata }) => metadata.name);
  put(object("a", "a", "1", { colour: "red" }));
  put(object("b", "b", "2", { colour: "red" }));
  expect(names("red")).toEqual(["a", "b"]);
  put(object("a", "a", "3", { colour: "blue" }));
  store.set("b", undefined);
  expect([names("red"), names("blue")]).toEqual([[], ["a"]]);
});

it("reports a throwing listener and still tells the others", () => {
  const { store, errors, put } = storeOf();
  const heard = [];
  store.subscribe(() => {
    throw new Error("boom");
  });
  store.subscribe((_before, after) => heard.push(after.metadata.name));
  put(object("a", "a", "1"));
  expect({ errors, heard }).toEqual({ errors: ["boom"], heard: ["a"] });
});

it("is read-only", () => {
  const { store, put } = storeOf();
  put(object("a", "a", "1"));
  expect(() => Object.assign(store.get("a").data, { x: "1" })).toThrow(TypeError);
});
