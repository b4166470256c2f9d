// Describes elements, and brings the document in line with a description. Strings only ever
// become text nodes and attribute values. What has not changed is not touched, which is what
// keeps focus, selection and typed text through live updates.

/** @type {WeakMap<Node, {key: string, props: Record<string, any>}>} */
const drawn = new WeakMap();

/**
 * @param {string} tag With any classes, as in "td.number".
 * @param {?Record<string, any>} [props] Attributes and `on...` handlers; also `key`, which
 *   identifies an element among its siblings, and `css`, an object of style properties.
 * @param {Child[]} children
 * @returns {Tree}
 */
export function h(tag, props, ...children) {
  const [name, ...classes] = tag.split(".");
  if (props?.class) classes.push(props.class);
  return { tag: name, props: { ...props, class: classes.join(" ") || null }, children };
}

/**
 * Makes these the parent's children.
 * @param {Element} parent
 * @param {Child} children
 */
export function render(parent, children) {
  const old = new Map([...parent.childNodes].map((node) => [drawn.get(node)?.key, node]));
  const nodes = [...flatten(children, "")].map(([key, leaf]) => update(old.get(key), key, leaf));
  const wanted = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!wanted.has(node)) node.remove();
  arrange(parent, nodes);
}

/**
 * For an element that is drawn once, or that its owner fills by itself.
 * @param {Tree} tree
 */
export function create(tree) {
  return /** @type {HTMLElement} */ (update(undefined, "", tree));
}

/** @param {string} id Of an element in index.html. */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {Event} event Of an input or a select. */
export function valueOf(event) {
  return /** @type {HTMLInputElement} */ (event.target).value;
}

/**
 * Gives each leaf a key. Absent ones keep their place, so that their siblings keep their keys.
 * @param {Child | Child[]} child
 * @param {string} path
 * @returns {Generator<[string, Tree | Node | string]>}
 */
function* flatten(child, path) {
  if (Array.isArray(child)) {
    for (const [index, item] of child.entries()) yield* flatten(item, `${path}/${index}`);
  } else if (child instanceof Node) {
    yield [`node${path}`, child];
  } else if (typeof child === "object" && child) {
    yield [`${child.tag}:${child.props.key ?? path}`, child];
  } else if (typeof child === "number" || (typeof child === "string" && child)) {
    yield [path, String(child)];
  }
}

/**
 * @param {Node | undefined} old
 * @param {string} key
 * @param {Tree | Node | string} leaf
 * @returns {Node}
 */
function update(old, key, leaf) {
  if (leaf instanceof Node) return leaf;
  if (typeof leaf === "string") {
    const text = old ?? document.createTextNode(leaf);
    if (text.nodeValue !== leaf) text.nodeValue = leaf;
    drawn.set(text, { key, props: {} });
    return text;
  }
  const element = /** @type {HTMLElement} */ (old ?? document.createElement(leaf.tag));
  const before = drawn.get(element)?.props ?? {};
  render(element, /** @type {Child} */ (leaf.children));
  for (const name of Object.keys({ ...before, ...leaf.props })) {
    if (before[name] !== leaf.props[name]) setProp(element, name, leaf.props[name], before[name]);
  }
  drawn.set(element, { key, props: leaf.props });
  return element;
}

/**
 * @param {HTMLElement} element
 * @param {string} name
 * @param {any} value
 * @param {any} before
 */
function setProp(element, name, value, before) {
  if (name === "key") return;
  if (name === "css") {
    for (const property of Object.keys({ ...before, ...value })) {
      element.style.setProperty(property, value?.[property] ?? null);
    }
  } else if (name.startsWith("on") || name === "value" || name === "checked") {
    if (Reflect.get(element, name) !== value) Reflect.set(element, name, value ?? null);
  } else if (value === null || value === undefined || value === false) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, value === true ? "" : value);
  }
}

/**
 * A node that is moved loses focus and selection, so the others move around one that has them.
 * @param {Element} parent
 * @param {Node[]} nodes
 */
function arrange(parent, nodes) {
  /** @type {?Node} */
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || (node.parentNode === parent && isInUse(node))) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Node} node */
function isInUse(node) {
  return node.contains(document.activeElement) || hasSelection(node);
}

/** @param {Node} node */
export function hasSelection(node) {
  const selection = getSelection();
  return selection !== null && node.contains(selection.anchorNode) && !selection.isCollapsed;
}
