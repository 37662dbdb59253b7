import { Argument, type Command, type Option } from "commander";
import { print } from "./terminal.js";

// The scripts ask the program itself, so they never go out of date. With no answer they offer file names.
const SCRIPTS = {
  bash: `_slipway() {
  local IFS=$'\\n'
  COMPREPLY=($("\${COMP_WORDS[0]}" __complete -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
  if [[ \${COMPREPLY[0]-} == */ ]]; then compopt -o nospace 2>/dev/null || true; fi
}
complete -o default -F _slipway slipway`,
  zsh: `#compdef slipway
_slipway() {
  local -a found
  found=(\${(f)"$("\${words[1]}" __complete -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( ! $#found )); then _files; return; fi
  compadd -S '' -- \${(M)found:#*/}
  compadd -- \${found:#*/}
}
if [[ $funcstack[1] == _slipway ]]; then _slipway "$@"; else compdef _slipway slipway; fi`,
};

const EXPLAINED = ["ray/", "rayjob/", "appwrapper/", "workload/", "account/", "kfdef/", "numaresourcesoperator/"];

export function addCompletionCommands(program: Command): void {
  program
    .command("completion")
    .description("print a completion script; load it with: source <(slipway completion bash)")
    .addArgument(new Argument("<shell>").choices(Object.keys(SCRIPTS)))
    .action((shell: keyof typeof SCRIPTS) => print(SCRIPTS[shell]));

  program.command("__complete [words...]", { hidden: true }).action((words: string[]) => {
    for (const candidate of complete(program, words)) print(candidate);
  });
}

/** What the last of `words`, which may be empty, could become. */
export function complete(program: Command, words: readonly string[]): string[] {
  let command = program;
  const options: Option[] = [...program.options];
  let awaited: Option | undefined;
  for (const word of words.slice(0, -1)) {
    if (word === "--") return [];
    const child: Command | undefined = awaited ? undefined : command.commands.find((it) => it.name() === word);
    awaited = awaited
      ? undefined
      : options.find(({ long, short, required }) => required && [long, short].includes(word));
    if (!child) continue;
    command = child;
    options.push(...child.options);
  }
  const typed = words.at(-1) ?? "";
  const flags = [...options.flatMap(({ long, hidden }) => (long && !hidden ? long : [])), "--help"];
  const candidates = awaited ? (awaited.argChoices ?? []) : typed.startsWith("-") ? flags : operandsOf(command);
  return candidates.filter((candidate) => candidate.startsWith(typed));
}

function operandsOf(command: Command): string[] {
  if (command.name() === "explain") return EXPLAINED;
  const children = command.createHelp().visibleCommands(command);
  return [...children.map((it) => it.name()), ...command.registeredArguments.flatMap((it) => it.argChoices ?? [])];
}
