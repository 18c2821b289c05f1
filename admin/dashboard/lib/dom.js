// Builds elements. A string always becomes a text node or an attribute's value, never markup.

/** @typedef {Node | string | number | false | null | undefined | Children} Child */
/** @typedef {Child[]} Children */
/** @typedef {Record<string, string | number | boolean | undefined | (() => unknown)>} Attributes */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes] A function listens to the event of that name.
 * @param {Children} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Children} children
 */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Children} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, () => value());
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== undefined) element.setAttribute(name, String(value));
  }
  element.append(...nodes(children));
  return element;
}

/**
 * @param {Child} child
 * @returns {Node[]}
 */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child === false || child === null || child === undefined) return [];
  return [child instanceof Node ? child : new Text(String(child))];
}

/**
 * Sets an element's children, and leaves alone those that look the same, so that a refresh keeps
 * the focus and the selected text. What is left alone keeps its old listeners too.
 * @param {Element} parent
 * @param {Children} children
 */
export function update(parent, ...children) {
  const wanted = nodes(children);
  const present = [...parent.childNodes];
  wanted.forEach((node, index) => {
    const old = present[index];
    if (!old) parent.append(node);
    else if (!old.isEqualNode(node)) old.replaceWith(node);
  });
  for (const old of present.slice(wanted.length)) if (!wanted.includes(old)) old.remove();
}

/**
 * Keeps one element for each key, so that a row's focus and listeners stay with its item when the
 * order changes.
 * @template T
 * @param {Element} parent
 * @param {(item: T) => string} key
 * @param {(item: T) => HTMLElement} create
 * @param {(element: HTMLElement, item: T) => void} refresh
 * @returns {(items: T[]) => void}
 */
export function keyed(parent, key, create, refresh) {
  /** @type {Map<string, HTMLElement>} */
  let elements = new Map();
  return (items) => {
    const focused = document.activeElement;
    const previous = elements;
    elements = new Map();
    for (const item of items) {
      let name = key(item);
      while (elements.has(name)) name += "\0";
      const element = previous.get(name) ?? create(item);
      refresh(element, item);
      elements.set(name, element);
    }
    for (const [name, element] of previous) if (!elements.has(name)) element.remove();
    let next = parent.firstElementChild;
    for (const element of elements.values()) {
      if (element === next) next = element.nextElementSibling;
      else parent.insertBefore(element, next);
    }
    if (focused instanceof HTMLElement && parent.contains(focused)) {
      focused.focus({ preventScroll: true });
    }
  };
}
