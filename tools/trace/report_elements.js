// Builds elements and formats numbers. Everything from the trace goes in as text nodes, never as markup.

const MOST_ADDED = 2000;  // A browser lays out this many rows without a noticeable pause.

const find = selector => document.querySelector(selector);
const number = value => value.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const percent = share => share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`;

function duration(us, digits = 3) {
  const size = Math.abs(us);
  const [scale, unit] = size >= 999500 ? [1e6, "s"] : size >= 999.5 ? [1e3, "ms"] : [1, "µs"];
  return `${Number((us / scale).toPrecision(digits))} ${unit}`;
}

// Children that are false, null, undefined or empty are left out.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

const link = (onclick, ...children) => make("button", {className: "link", onclick}, ...children);
const hint = text => make("span", {className: "hint"}, text);
const badge = (text, style = "") => make("span", {className: `badge ${style}`}, text);
const swatch = colour => make("span", {className: "swatch", style: `background: ${colour}`});

// The file's name and the line, with the whole path as a tooltip.
const siteOf = ({site}) => site && make("span", {title: site}, site.split(/[/\\]/).at(-1));

const MEANINGS = new Map([...document.querySelectorAll("#terms dt")].map(
  term => [term.textContent, term.nextElementSibling.textContent]));

// Each fact is a term, its value and perhaps a note. Those without a value are left out.
const facts = list => list.filter(([, value]) => value).map(([term, value, note]) => make(
  "div", {},
  make("dt", MEANINGS.has(term) ? {title: MEANINGS.get(term)} : {}, term),
  make("dd", {}, value, note && hint(` ${note}`))));

// Appends the first few items, and a button for more. `wrap` makes that button a child of `parent`.
function appendSome(parent, items, count, elementOf, wrap = button => make("li", {}, button)) {
  const elements = items.slice(0, count).map(elementOf), rest = items.slice(count);
  parent.append(...elements);
  if (rest.length) {
    const label = rest.length > MOST_ADDED
      ? `Show ${number(MOST_ADDED)} more of ${number(rest.length)}` : `Show the other ${number(rest.length)}`;
    const more = wrap(link(() => {
      const place = parent.children.length - 1;
      more.remove();
      const first = appendSome(parent, rest, MOST_ADDED, elementOf, wrap).children[place];
      first.tabIndex = -1;
      first.focus({preventScroll: true});
    }, label));
    parent.append(more);
  }
  return parent;
}
