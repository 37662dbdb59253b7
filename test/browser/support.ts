import { execFileSync } from "node:child_process";
import { type Browser, chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";

/** Returns the way to open a console, as someone, in the system's Chromium. */
export function useConsole() {
  let browser: Browser;
  beforeAll(async () => {
    const executablePath = process.env.CHROMIUM || execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
    browser = await chromium.launch({ executablePath });
  });
  afterAll(() => browser?.close());

  return async (actor, ...flags: string[]) => {
    const run = actor.cli(["console", ...flags]);
    const page = await browser.newPage({ viewport: { width: 1440, height: 760 } });
    const errors: Error[] = [];
    page.on("pageerror", (error) => errors.push(error));
    onTestFinished(async () => {
      await page.close();
      run.child.kill();
      await run;
      expect(errors).toEqual([]);
    });
    await expect.poll(() => run.output.stdout).toMatch(/^http.*\n/);
    const url = run.output.stdout.trim();
    await page.goto(url);
    const shows = (text: string | RegExp, where = "main") =>
      expect.poll(async () => (await page.locator(where).allInnerTexts()).join("\n")).toMatch(text);
    const go = (view: string) => page.getByRole("navigation").getByRole("link", { name: view }).click();
    return { page, url, run, shows, go };
  };
}
