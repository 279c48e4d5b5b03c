/** The only place that makes elements. A string is always text: nothing here parses markup. */

const SVG = new Set(["svg", "path"]);

/**
 * `h("a.tab", { href }, "Runs")`. The attributes may be left out. `onclick` and the like are listeners, and
 * `style` is an object. Children may be nested arrays; null, undefined, false and "" are skipped.
 */
export function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = SVG.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes);
  // Data from the server may have any keys, so it must reach here as a string, never as an object.
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (value === false || value === null || value === undefined) continue;
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key === "style") Object.assign(element.style, value);
    else element.setAttribute(key, value === true ? "" : value);
  }
  return fill(element, children);
}

/** Replaces an element's children. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/**
 * Returns a function that shows a list in `parent`. An entry whose `version` is unchanged keeps its element,
 * and with it the focus, the selection and whatever was typed.
 */
export function keyed(parent, make, version = JSON.stringify) {
  let made = new Map();
  return (entries) => {
    const before = made;
    made = new Map(
      entries
        .map((entry) => [version(entry), entry])
        .map(([key, entry]) => [key, before.get(key) ?? make(entry)]),
    );
    for (const [key, element] of before) if (!made.has(key)) element.remove();
    let next = parent.firstChild;
    for (const element of made.values()) {
      if (element === next) next = next.nextSibling;
      else parent.insertBefore(element, next);
    }
  };
}

/** However often the result is called, `work` runs at most once in `ms`, and once after the last call. */
export function throttled(work, ms) {
  let timer = null;
  let last = -Infinity;
  const run = () => {
    [timer, last] = [null, performance.now()];
    work();
  };
  return () => (timer ??= setTimeout(run, last + ms - performance.now()));
}

export function save(name, blob) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
