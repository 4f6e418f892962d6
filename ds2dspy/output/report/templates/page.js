// The list of rows. Model text only ever becomes text nodes.
"use strict";
const PAGE = 12;
const byId = (id) => document.getElementById(id);
const { rows, formulas } = JSON.parse(byId("data")?.textContent ?? "{}");

function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children.filter(Boolean));
  return element;
}

function mathml([tag, ...parts]) {
  const element = document.createElementNS("http://www.w3.org/1998/Math/MathML", tag);
  for (const part of parts) {
    if (typeof part === "string") element.append(part);
    else if (Array.isArray(part)) element.append(mathml(part));
    else for (const [name, value] of Object.entries(part)) element.setAttribute(name, value);
  }
  return element;
}

// A text is a string, or a list of strings and places in `formulas`.
const partsOf = (text, formula) => [text ?? ""].flat().map((p) => (typeof p === "number" ? formula(formulas[p]) : p));
const sourceOf = (text) => partsOf(text, ([source]) => source).join("");

function typeset(tag, text) {
  return Object.assign(make(tag, "text", ...partsOf(text, ([, tree]) => mathml(tree))), { dir: "auto" });
}

function sampleCard([response, answer, agrees, fault], at, row) {
  const vote = make("span", `badge ${agrees ? "yes" : "no"}`, fault ?? (agrees ? "top answer" : "differs"));
  const note = at === row.chosen && make("small", "", "in the dataset");
  const head = make("p", "head", make("b", "", `Sample ${at + 1}`), vote, typeset("span", answer), note);
  return make("div", "sample", head, typeset("div", response));
}

function rowCard(row) {
  const [votes, drawn] = row.votes;
  const dots = row.samples.map(([, , agrees]) => make("i", agrees ? "yes" : "no"));
  const head = make(
    "span",
    "head",
    make("span", `badge ${row.fate === "kept" ? "yes" : "no"}`, row.fate),
    drawn && make("span", "dots", ...dots, `${votes} of ${drawn}`),
    row.level && make("span", "", row.level),
    make("small", "", row.keywords.join(" + ")),
  );
  const options = row.options.length && make("ol", "", ...row.options.map((option) => typeset("li", option)));
  const answer = row.answer && make("span", "answer", make("small", "", "Answer "), typeset("b", row.answer));
  const card = make("details", "card row", make("summary", "", head, typeset("div", row.question), options, answer));
  const fill = () =>
    card.append(
      make(
        "div",
        "samples",
        row.response && make("div", "sample", typeset("div", row.response)),
        ...row.samples.map((sample, at) => sampleCard(sample, at, row)),
        make("small", "", drawn === 0 && "It did not reach the vote. ", `id ${row.id}`),
      ),
    );
  card.addEventListener("toggle", fill, { once: true });
  return card;
}

function matches(row, words) {
  const [fate, level] = [byId("fate").value, byId("level").value];
  if (fate === "dropped" ? row.fate === "kept" : fate && row.fate !== fate) return false;
  if ((level && row.level !== level) || (byId("split").checked && row.votes[0] === row.votes[1])) return false;
  const texts = () => [row.id, row.question, row.response, ...row.options, ...row.keywords, ...row.samples.map(([text]) => text)];
  return words.every((word) => (row.searched ??= texts().map(sourceOf).join("\n").toLowerCase()).includes(word));
}

let found = [];

function showMore() {
  const list = byId("rows");
  list.append(...found.slice(list.children.length, list.children.length + PAGE).map(rowCard));
  byId("more").hidden = list.children.length === found.length;
}

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  found = rows.filter((row) => matches(row, words));
  byId("found").value = `${found.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
  byId("rows").replaceChildren();
  showMore();
}

if (rows) {
  document.querySelector(".filters").addEventListener("input", filter);
  byId("more").addEventListener("click", showMore);
  for (const link of document.querySelectorAll("[data-fate]")) {
    link.addEventListener("click", () => {
      byId("fate").value = link.dataset.fate;
      byId("search").value = byId("level").value = "";
      byId("split").checked = false;
      filter();
    });
  }
  filter();
}
