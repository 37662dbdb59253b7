import { join } from "node:path";
import { writeAtomically } from "../../support/files.js";
import type { JsonObject } from "../../support/json.js";
import { NgcServer } from "./ngc-server.js";
import type { StandIn, StandInEnvironment } from "./stand-in.js";

/** The NGC stand-in, with the operator pointed at it. */
export class Ngc extends NgcServer implements StandIn {
  readonly caFile: string;
  readonly #environment: StandInEnvironment;

  constructor(environment: StandInEnvironment) {
    super();
    this.#environment = environment;
    this.caFile = join(environment.plane.directory, "ngc-ca.crt");
  }

  async start(): Promise<void> {
    this.#environment.teardown.add(await this.listen());
    await writeAtomically(this.caFile, this.ca);
  }

  operatorSettings(): JsonObject {
    return { nim: { apiUrl: this.url, registryUrl: this.url, authUrl: this.url, caFile: this.caFile } };
  }
}
