/**
 * The Ray version that an image's name promises, as in `rayproject/ray:2.55.1-gpu`. The tag of an image with another
 * name, such as `team/train:1.4.0`, is that image's own version, and a digest overrules any tag.
 */
export function rayVersionOf(image = ""): string | undefined {
  return /(?:^|\/)ray(?:-ml|-llm)?:([12]\.\d+\.\d+)[^/@]*$/.exec(image)?.[1];
}

/** Ray before 2.52 ignores a token, and lets everyone in. */
export function checksTokens(rayVersion: string | undefined): boolean {
  const [major = 0, minor = 0] = (rayVersion ?? "").split(".").map((part) => Number.parseInt(part, 10));
  return major > 2 || (major === 2 && minor >= 52);
}
