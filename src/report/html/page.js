"use strict";
// All text from the project goes into text nodes, never into markup.
const [facts, files, findings] = JSON.parse(document.getElementById("data").textContent);
const data = { ...facts, files, findings };
const STATUSES = ["survived", "uncovered", "killed", "timeout", "unviable", "equivalent", "ignored", "pending"];
const CHUNK_LINES = 100;
const MAX_CARDS = 12;
const MAX_ROWS = 30;
const FIRST_FINDINGS = 10;

const all = data.files.flatMap((file) => file.mutants.map((mutant) => Object.assign(mutant, { file })));
all.forEach((mutant, order) => (mutant.order = order));
const byId = new Map(all.map((mutant) => [mutant.id, mutant]));
const accepted = new Set(data.accepted);
const state = { statuses: new Set(["survived", "uncovered"]), search: "", file: null, mutant: null, shown: [], rows: [], findings: FIRST_FINDINGS };

const $ = (id) => document.getElementById(id);
const isUndetected = (mutant) => mutant.status === "survived" || mutant.status === "uncovered";
const mutantLink = (mutant) => `#${encodeURIComponent(mutant.id)}`;
const fileLink = (file) => `#file=${encodeURIComponent(file.path)}`;
const worst = (mutants) => STATUSES.find((status) => mutants.some((mutant) => mutant.status === status));

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat()) if (child || child === 0) element.append(child);
  return element;
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) (groups.get(keyOf(item)) ?? groups.set(keyOf(item), []).get(keyOf(item))).push(item);
  return groups;
}

function tally(mutants) {
  const counts = Object.fromEntries(STATUSES.map((status) => [status, 0]));
  for (const mutant of mutants) counts[mutant.status]++;
  const [detected, lost] = [counts.killed + counts.timeout, counts.survived + counts.uncovered];
  const score = detected + lost ? `${(Math.floor((1000 * detected) / (detected + lost)) / 10).toFixed(1)}%` : "–";
  return { ...counts, detected, lost, score };
}

function bar(counts) {
  const part = (className, count) => make("i", { className, style: `flex: ${count}` });
  return make("span", { className: "bar" }, part("killed", counts.detected), part("uncovered", counts.uncovered), part("survived", counts.survived));
}

function isShown(mutant) {
  const words = () => `${mutant.file.path} ${mutant.function ?? ""} ${mutant.rule} ${mutant.id}`.toLowerCase();
  return state.statuses.has(mutant.status) && (!state.search || words().includes(state.search));
}

const folderOf = (file) => file.path.slice(0, file.path.lastIndexOf("/") + 1);
const folders = [...groupBy(data.files, folderOf)].map(([name, files]) => ({ name, files, counts: tally(files.flatMap((file) => file.mutants)) }));
for (const file of data.files) {
  file.counts = tally(file.mutants);
  const functions = groupBy(file.mutants, (mutant) => mutant.function ?? "(top level)");
  file.parts = [...functions].map(([name, mutants]) => ({ name, file, counts: tally(mutants), link: mutantLink(mutants.find(isUndetected) ?? mutants[0]) }));
}

// The tree is narrow, so it leaves out the folders that all files share.
const shared = folders.map((folder) => folder.name).reduce((common, name) => {
  while (!name.startsWith(common)) common = common.replace(/[^/]*\/$/, "");
  return common;
}, folders[0]?.name ?? "");

function drawTree() {
  // Where a name is too long, its class gives way to the function.
  const label = (name) => {
    const cut = name.lastIndexOf("::");
    return cut < 0 ? [make("span", {}, name)] : [make("span", { className: "owner" }, name.slice(0, cut)), make("span", {}, name.slice(cut))];
  };
  const entry = (tag, className, name, counts, depth, href) =>
    make(tag, { className: `entry ${className}`, title: `${name}: ${counts.lost} undetected`, ...(href && { href }) },
      make("span", { style: `padding-left: ${depth * 12}px` }, label(name)), bar(counts), make("span", {}, counts.score));
  const ofFile = (file) => [
    entry("a", file === state.file ? "current" : "", file.path.slice(folderOf(file).length), file.counts, 1, fileLink(file)),
    ...(file === state.file ? file.parts.slice(0, 500).map((part) => entry("a", "part", part.name, part.counts, 2, part.link)) : []),
  ];
  $("tree").replaceChildren(make("div", {}, folders.flatMap((folder) => [entry("div", "folder", folder.name.slice(shared.length) || shared || "./", folder.counts, 0), ...folder.files.flatMap(ofFile)])));
  $("tree").querySelector(".current")?.scrollIntoView({ block: "center" });
}

function table(title, rows, limit) {
  const losing = rows.sort((one, other) => other.counts.lost - one.counts.lost).slice(0, limit);
  const count = (status, number) => make("td", { className: number ? `some ${status}` : "dim" }, number);
  const row = ({ name, note, link, counts }) =>
    make("tr", {}, make("td", {}, link ? make("a", { href: link }, name) : name, note && make("span", { className: "dim" }, ` in ${note}`)),
      count("survived", counts.survived), count("uncovered", counts.uncovered), make("td", {}, counts.detected),
      make("td", {}, counts.score), make("td", { width: 130 }, bar(counts)));
  const head = make("tr", {}, ["", "survived", "uncovered", "detected", "score", ""].map((name) => make("th", {}, name)));
  return rows.length ? [make("h2", {}, title), make("table", {}, head, losing.map(row))] : [];
}

function findingCard({ title, tests, steps }) {
  const first = byId.get(steps[0].mutants[0]);
  const step = ({ line, code, advice, changes, mutants }) => [
    make("a", { className: "code", href: mutantLink(byId.get(mutants[0])) }, make("span", { className: "dim" }, `${line}  `), code),
    ...changes.map((change) => make("div", { className: "code change dim" }, change)),
    make("p", {}, advice),
  ];
  return make("div", { className: `box finding ${first.status}` },
    make("div", { className: "place" }, make("a", { href: mutantLink(first) }, `${first.file.path}:${steps[0].line}`),
      make("strong", {}, first.function), make("b", {}, title)),
    steps.flatMap(step), tests && make("div", { className: "dim" }, tests));
}

function drawOverview() {
  const section = (title, items) => (items.length ? [make("h2", {}, title), ...items] : []);
  const unchecked = (mutant) => make("div", {}, make("a", { href: mutantLink(mutant) }, mutant.function ?? mutant.id), make("span", { className: "dim" }, ` in ${mutant.file.path}`));
  const matches = (...names) => names.join(" ").toLowerCase().includes(state.search);
  const parts = data.files.flatMap((file) => file.parts).filter((part) => part.counts.lost && matches(part.name, part.file.path));
  const found = data.findings.filter((finding) => finding.steps.some((step) => step.mutants.some((id) => isShown(byId.get(id)))));
  const showMore = () => ((state.findings *= 3), drawOverview());
  const more = found.length > state.findings ? [make("button", { onclick: showMore }, `Show more of the other ${found.length - state.findings}`)] : [];
  $("main").replaceChildren(make("div", { className: "overview" },
    section("Gates missed", data.misses.map((miss) => make("div", { className: "box" }, miss))),
    section(`Findings (${found.length})`, [...found.slice(0, state.findings).map(findingCard), ...more]),
    table("By folder", folders.length > 1 ? folders.map(({ name, counts }) => ({ name: name || "./", counts })) : [], MAX_ROWS),
    table("By file", data.files.filter((file) => matches(file.path)).map((file) => ({ name: file.path, link: fileLink(file), counts: file.counts })), 2000),
    table("Functions that lose the most", parts.map((part) => ({ ...part, note: part.file.path })), MAX_ROWS),
    section("Functions whose whole body can be replaced unnoticed", data.unchecked.slice(0, 200).map((id) => unchecked(byId.get(id)))),
    section("Tests that run mutated code and kill nothing", data.idle.map((test) => make("div", {}, test))),
    !all.length && make("h2", {}, "There were no mutants to test.")));
}

// One line's text, cut wherever a colour or a mutant begins or ends.
function drawCode(text, start, colours, mutants) {
  const end = start + text.length;
  const clamp = (offset) => Math.min(Math.max(offset, start), end);
  const sites = mutants.slice(0, 200).sort((one, other) => one.end - one.start - (other.end - other.start));
  const cuts = [...new Set([start, end, ...colours.flatMap(([from, to]) => [from, to]), ...sites.flatMap((site) => [site.start, site.end])].map(clamp))].sort((a, b) => a - b);
  let next = 0;
  return cuts.slice(1).map((to, index) => {
    const from = cuts[index];
    while (colours[next]?.[1] <= from) next++;
    const colour = colours[next]?.[0] <= from ? colours[next][2] : "";
    const site = sites.find((mutant) => mutant.start <= from && to <= mutant.end);
    const piece = text.slice(from - start, to - start);
    if (!site) return colour ? make("span", { className: colour }, piece) : piece;
    return make("span", { className: `${colour} site ${site.status}`, onclick: () => (location.hash = mutantLink(site)) }, piece);
  });
}

function drawFile(file) {
  const onLine = groupBy(file.mutants.filter((mutant) => isShown(mutant) || mutant === state.mutant), (mutant) => mutant.line);
  const lines = file.text === null ? Array(file.mutants.at(-1).line).fill("") : file.text.replace(/\n$/, "").split("\n");
  let [start, first] = [0, 0];
  state.rows = lines.map((text, index) => {
    const [mutants, colours] = [onLine.get(index + 1) ?? [], []];
    while (file.colours[first]?.[1] <= start) first++;
    for (let next = first; file.colours[next]?.[0] < start + text.length; next++) colours.push(file.colours[next]);
    const badge = mutants.length ? make("a", { className: "badge", href: mutantLink(mutants[0]) }, mutants.length) : make("span");
    const row = make("div", { className: mutants.length ? `line marked ${worst(mutants)}` : "line" },
      make("span", {}, index + 1), badge, make("code", {}, drawCode(text.replace(/\r$/, ""), start, colours, mutants)));
    start += text.length + 1;
    return Object.assign(row, { mutants });
  });
  const chunks = [...groupBy(state.rows.keys(), (index) => Math.floor(index / CHUNK_LINES)).values()];
  const summary = `${file.counts.score} · ${file.counts.survived} survived, ${file.counts.uncovered} uncovered, ${file.counts.detected} detected`;
  const missing = file.text === null && " · its text as it was tested is not at hand";
  $("main").replaceChildren(make("div", {},
    make("div", { className: "title" }, make("h1", {}, file.path), make("span", { className: "dim" }, summary, missing)),
    chunks.map((chunk) => make("div", { className: "chunk" }, chunk.map((index) => state.rows[index])))));
}

function card(mutant) {
  const line = ([sign, before, changed, after]) => make("div", { className: sign === "-" ? "survived" : "killed" }, `${sign} ${before}`, make("mark", {}, changed), after);
  const tests = (title, numbers, count) => numbers.length > 0 && make("details", { open: count <= 3 },
    make("summary", {}, `${title} ${count} test${count === 1 ? "" : "s"}`),
    make("ul", {}, numbers.map((number) => make("li", {}, data.tests[number])), count > numbers.length && make("li", {}, `and ${count - numbers.length} more`)));
  if (mutant !== state.mutant) {
    const change = mutant.diff.findLast(([sign]) => sign === "+") ?? ["", "(deleted)"];
    return make("a", { className: `box card brief ${mutant.status}`, href: mutantLink(mutant) },
      make("b", {}, mutant.status), make("code", {}, change[1].slice(-40), make("mark", {}, change[2]), change[3]));
  }
  return make("div", { className: `box card current ${mutant.status}` },
    make("a", { className: "link", href: mutantLink(mutant), title: "Link to this mutant" }, mutant.id),
    make("b", {}, mutant.status, accepted.has(mutant.id) && " (accepted)"),
    make("span", { className: "dim" }, [mutant.rule, mutant.function && `in ${mutant.function}`, mutant.reason].filter(Boolean).join(" · ")),
    make("div", { className: "diff" }, mutant.diff.map(line)),
    mutant.advice && make("p", {}, mutant.advice),
    Object.entries(mutant.seen).map(([code, values]) => make("div", { className: "code dim" }, `${code} = ${values.join(", ")}`)),
    tests("Killed by", mutant.killedBy, mutant.killedBy.length),
    tests("Reached by", mutant.reachedBy, mutant.reached ?? 0));
}

function drawCards() {
  document.querySelector(".cards")?.remove();
  const row = state.mutant && (state.rows[state.mutant.line - 1] ?? state.rows.at(-1));
  if (!row) return;
  const mutants = row.mutants.includes(state.mutant) ? row.mutants : [state.mutant];
  const first = Math.max(0, mutants.indexOf(state.mutant) - MAX_CARDS / 2);
  row.parentElement.classList.add("open");
  row.after(make("div", { className: "cards" }, mutants.slice(first, first + MAX_CARDS).map(card)));
  row.scrollIntoView({ block: "center" });
  document.querySelector(".card.current").scrollIntoView({ block: "nearest" });
}

function draw(redrawsFile) {
  const target = decodeURIComponent(location.hash.slice(1));
  const before = state.file;
  state.mutant = byId.get(target) ?? null;
  state.file = state.mutant?.file ?? data.files.find((file) => `file=${file.path}` === target) ?? null;
  if (redrawsFile || state.file !== before) {
    state.shown = all.filter(isShown);
    drawTree();
    state.file ? drawFile(state.file) : drawOverview();
    if (state.file !== before) $("main").scrollTop = 0;
  }
  drawCards();
  const position = state.shown.indexOf(state.mutant) + 1;
  $("position").textContent = position ? `${position} of ${state.shown.length}` : `${state.shown.length} shown`;
}

function step(direction) {
  const here = state.mutant?.order ?? (state.file ? state.file.mutants[0].order - 0.5 : -1);
  const target = direction > 0
    ? state.shown.find((mutant) => mutant.order > here) ?? state.shown[0]
    : state.shown.findLast((mutant) => mutant.order < here) ?? state.shown.at(-1);
  if (!target) return;
  history.replaceState(null, "", mutantLink(target));
  draw(false);
}

const total = tally(all);
if (!total.lost) state.statuses = new Set(STATUSES);
$("score").textContent = total.score;
$("headline").textContent = data.headline.replace(/^[^:]*: /, "");
for (const status of STATUSES.filter((status) => total[status])) {
  const button = make("button", { className: status, ariaPressed: state.statuses.has(status) }, `${total[status]} ${status}`);
  button.onclick = () => {
    state.statuses.delete(status) || state.statuses.add(status);
    button.ariaPressed = state.statuses.has(status);
    draw(true);
  };
  $("filters").append(button);
}
$("search").oninput = (event) => {
  state.search = event.target.value.trim().toLowerCase();
  draw(true);
};
$("next").onclick = () => step(1);
$("previous").onclick = () => step(-1);
$("theme").onclick = () => {
  const style = document.documentElement.style;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
};
document.onkeydown = (event) => {
  const inSearch = { Enter: () => (event.target.blur(), step(1)), Escape: () => event.target.blur() };
  const elsewhere = { j: () => step(1), n: () => step(1), k: () => step(-1), p: () => step(-1), "/": () => $("search").focus(), Escape: () => (location.hash = "") };
  const action = (event.target === $("search") ? inSearch : elsewhere)[event.key];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
};
window.onhashchange = () => draw(false);
draw(true);
