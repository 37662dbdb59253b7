import type { Command } from "commander";
import type { DoctorOptions } from "../explain/doctor/doctor.js";
import type { Finding } from "../explain/doctor/finding.js";
import { withCluster } from "./connection.js";
import { operatorNamespaceOption } from "./explain.js";
import { type OutputFormat, outputOption, printData } from "./output.js";
import { paint, print, printable } from "./terminal.js";

export function addDoctorCommand(program: Command): void {
  program
    .command("doctor")
    .description("check the cluster, your rights and the operator; exits 1 on a failure")
    .addOption(operatorNamespaceOption())
    .addOption(outputOption())
    .action(({ operatorNamespace, output }: { operatorNamespace: string; output?: OutputFormat }, command: Command) =>
      withCluster(command, async (client) => {
        const { diagnose } = await import("../explain/doctor/doctor.js");
        const findings = await diagnose(client, {
          operatorNamespace,
          parts: await allParts(operatorNamespace),
          settings: await settingsCheck(),
        });
        if (findings.some(({ status }) => status === "failure")) process.exitCode = 1;
        await (output ? printData(findings, output) : printFindings(findings));
      }),
    );
}

/** The rights are read from the parts themselves, so they always match the shipped roles. */
async function allParts(namespace: string): Promise<DoctorOptions["parts"]> {
  const { PARTS } = await import("../operator/parts.js");
  const { environmentOf, parseSettings } = await import("../operator/settings.js");
  const settings = await parseSettings({ parts: Object.keys(PARTS) });
  return settings.parts.map((part) => ({
    name: part.name,
    userRules: part.install(environmentOf(part, namespace, () => settings)).userRules ?? [],
  }));
}

async function settingsCheck(): Promise<DoctorOptions["settings"]> {
  const { SETTINGS_FILE, SETTINGS_NAME } = await import("../operator/install/workload.js");
  const { PARTS } = await import("../operator/parts.js");
  const { parseSettingsFile } = await import("../operator/settings.js");
  const { parseDocuments } = await import("../support/documents.js");
  return {
    configMap: SETTINGS_NAME,
    async parse({ [SETTINGS_FILE]: text = "" }): Promise<unknown> {
      return parseSettingsFile(parseDocuments(text, SETTINGS_FILE)[0], SETTINGS_FILE, { parts: Object.keys(PARTS) });
    },
  };
}

const MARKS = { ok: ["green", "✓"], warning: ["yellow", "!"], failure: ["red", "✗"], unknown: ["dim", "?"] } as const;

function printFindings(findings: readonly Finding[]): void {
  const width = Math.max(...findings.map(({ check }) => check.length));
  for (const { check, status, message, remedy } of findings) {
    const [colour, mark] = MARKS[status];
    print(`${paint(colour, mark, process.stdout)} ${check.padEnd(width)}  ${printable(message)}`);
    if (remedy) print(`${" ".repeat(width + 4)}→ ${printable(remedy)}`);
  }
  const count = (wanted: Finding["status"]): number => findings.filter(({ status }) => status === wanted).length;
  print(`\nFailures: ${count("failure")}. Warnings: ${count("warning")}. Not checked: ${count("unknown")}.`);
}
