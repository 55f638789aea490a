// check.js FOLDER CHROMIUM: validates the reports in FOLDER, and uses the pages as a person would.
const assert = require("node:assert");
const fs = require("node:fs");
const path = require("node:path");
const { chromium } = require("playwright-core");

const [folder, executablePath] = process.argv.slice(2);
const read = (...parts) => JSON.parse(fs.readFileSync(path.join(...parts), "utf8"));
const modules = path.join(__dirname, "node_modules");

function validate(report, schema) {
  const Ajv = require(schema.$schema.includes("2020-12") ? "ajv/dist/2020" : "ajv");
  const ajv = new Ajv({ strict: false, unicodeRegExp: false });
  require("ajv-formats")(ajv);
  assert(ajv.validate(schema, read(folder, report)), `${report}: ${ajv.errorsText()}`);
}

async function open(browser, file) {
  const page = await browser.newPage();
  page.on("pageerror", (error) => assert.fail(error));
  page.on("dialog", () => assert.fail("a script in the sources ran"));
  page.on("request", (request) => assert.match(request.url(), /^(file|data):/));
  await page.goto(`file://${path.join(folder, file)}`);
  return page;
}

async function checkPage(browser) {
  const { mutants, findings } = read(folder, "json");
  const undetected = mutants.filter((mutant) => ["survived", "uncovered"].includes(mutant.status));
  const page = await open(browser, "page.html");
  assert.equal(await page.locator(".finding").count(), findings.length);
  assert((await page.textContent(".finding")).includes(findings[0].advice));
  for (const mutant of undetected.slice(0, 3)) {
    await page.keyboard.press("j");
    assert.equal(await page.evaluate(() => location.hash), `#${mutant.id}`);
    assert((await page.textContent(".card.current")).includes(mutant.observed?.wanted ?? mutant.hint));
  }
  assert((await page.textContent("main")).includes("</script><script>alert(1)</script>"));
  assert((await page.locator(".keyword").count()) > 0);
  await page.keyboard.press("k");
  await page.reload();
  assert.equal(await page.textContent(".card.current .link"), undetected[1].id);
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.click("#theme");
  assert.notEqual(await background(), light);
  await page.fill("#search", "no such function");
  assert.equal(await page.textContent("#position"), "0 shown");
}

async function checkLargePage(browser) {
  const page = await open(browser, "large.html");
  await page.keyboard.press("k");
  assert.equal(await page.textContent("#position"), "20000 of 20000");
}

async function checkViewer(browser) {
  fs.writeFileSync(path.join(folder, "viewer.html"), "<mutation-test-report-app></mutation-test-report-app>");
  const page = await open(browser, "viewer.html");
  await page.addScriptTag({ path: path.join(modules, "mutation-testing-elements/dist/mutation-test-elements.js") });
  await page.evaluate((report) => (document.querySelector("mutation-test-report-app").report = report), read(folder, "stryker"));
  await page.getByText(read(folder, "json").summary.score.toFixed(2)).first().waitFor();
}

async function main() {
  validate("stryker", read(modules, "mutation-testing-report-schema/dist/src/mutation-testing-report-schema.json"));
  validate("sarif", read(modules, "@microsoft/sarif-multitool-ts/assets/sarif-2.1.0.schema.json"));
  const browser = await chromium.launch({ executablePath, args: ["--disable-background-networking", "--disable-component-update", "--disable-quic"] });
  try {
    for (const check of [checkPage, checkLargePage, checkViewer]) await check(browser);
  } finally {
    await browser.close();
  }
}

main();
