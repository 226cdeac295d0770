// DOM helpers. Text reaches the page only through `setText`, so it is never parsed as HTML.

export const $ = (selector, root = document) => root.querySelector(selector);

export function setText(node, text) {
  text = `${text ?? ""}`;
  if (node.textContent !== text) node.textContent = text;
}

export function setChildTexts(node, texts) {
  texts.forEach((text, index) => setText(node.children[index], text));
}

export const cloneTemplate = (name) => $(`#${name}-template`).content.cloneNode(true);

/**
 * Keep one copy of a template in `parent` for each item, in order, and call `render` on each.
 * A node is reused for the item with the same key, so that it keeps its focus.
 */
export function renderList(parent, template, items, render, getKey = (item, index) => index) {
  const nodes = new Map([...parent.children].map((node) => [node.key, node]));
  const keys = items.map(getKey);
  const keySet = new Set(keys);
  for (const [key, node] of nodes) if (!keySet.has(key)) node.remove();
  items.forEach((item, index) => {
    const node = nodes.get(keys[index]) ?? cloneTemplate(template).firstElementChild;
    node.key = keys[index];
    const successor = parent.children[index] ?? null;
    if (successor !== node) parent.insertBefore(node, successor);
    render(node, item, index);
  });
}

/** `options` is a list of [value, text]. */
export function renderOptions(parent, options) {
  const render = (node, [value, text]) => {
    if (node.getAttribute("value") !== value) node.value = value;
    setText(node, text);
  };
  renderList(parent, "option", options, render, ([value]) => value);
}

/** Return the URL fragment that identifies a wearer. */
export const getWearerKey = ({ daemon, name }) =>
  `${new URLSearchParams({ daemon, wearer: name })}`;
