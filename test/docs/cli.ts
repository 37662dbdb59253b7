import type { Argument, Command, Option } from "commander";
import { createProgram } from "../../src/cli/program.js";
import { code, fenced, linkTo, page, sentence, table } from "./markdown.js";

export function cliReference(): string {
  const program = createProgram();
  return page("CLI reference", "src/cli", [
    "With the package installed, `slipway` and `kubectl slipway` are the same program. Every command takes `--help` and these options.",
    optionTable(program),
    "The program exits with 0 on success, 1 on failure, 2 on wrong usage and 130 when it is interrupted. A command that follows a job to its end exits with the job's result. [Settings](../settings.md#environment) lists the environment variables that it reads.",
    table(
      ["Command", "Purpose"],
      subcommandsOf(program).map((command) => [linkTo(pathOf(command)), sentence(command.description())]),
    ),
    ...subcommandsOf(program).flatMap((command) => describe(command, 2)),
  ]);
}

function describe(command: Command, level: number): Array<string | undefined> {
  const subcommands = subcommandsOf(command);
  const aliases = command.aliases().map(code).join(", ");
  const documented = command.registeredArguments.filter(({ description }) => description);
  return [
    `${"#".repeat(level)} ${pathOf(command)}`,
    sentence(command.description()) + (aliases && ` Another name for it is ${aliases}.`),
    subcommands.length > 0 ? undefined : fenced("text", `${pathOf(command)} ${command.usage()}`),
    table(
      ["Argument", "Meaning"],
      documented.map((argument) => [code(argument.name()), meaningOf(argument)]),
    ),
    optionTable(command),
    ...subcommands.flatMap((subcommand) => describe(subcommand, level + 1)),
  ];
}

function optionTable(command: Command): string | undefined {
  const options = command.options.filter(({ hidden }) => !hidden);
  return table(
    ["Option", "Meaning"],
    options.map((option) => [code(option.flags), meaningOf(option)]),
  );
}

function meaningOf(input: Option | Argument): string {
  const { description, argChoices, defaultValue, defaultValueDescription } = input;
  const fallback = defaultValueDescription ?? (["string", "number"].includes(typeof defaultValue) && `${defaultValue}`);
  return [
    sentence(description),
    argChoices && `One of ${argChoices.map(code).join(", ")}.`,
    fallback && `The default is ${code(fallback)}.`,
    "mandatory" in input && input.mandatory && !fallback && "Required.",
  ]
    .filter(Boolean)
    .join(" ");
}

/** The subcommands that help shows, without the `help` that commander adds. */
function subcommandsOf(command: Command): Command[] {
  const visible = command.createHelp().visibleCommands(command);
  return command.commands.filter((subcommand) => visible.includes(subcommand));
}

function pathOf(command: Command): string {
  return command.parent ? `${pathOf(command.parent)} ${command.name()}` : command.name();
}
