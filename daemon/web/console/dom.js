// Describes elements, and changes the page only where it differs. A string only ever becomes a text node.
const SVG = "http://www.w3.org/2000/svg";
const PROPERTIES = new Set(["value", "checked", "disabled"]);

// h("a.button", {href}, "text"). A child that is false or null keeps its place, so its siblings keep their focus.
// Three attributes are special: a changed `key` makes a new element, `style` is an object, and `draw(element)` takes
// the place of children.
export function h(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const attributes = children[0]?.constructor === Object && !children[0].tag ? { ...children.shift() } : {};
  attributes.class = [...classes, attributes.class].filter(Boolean).join(" ") || null;
  return { tag, attributes, children: children.flat(Infinity) };
}

function setAttribute(element, name, value, old) {
  if (name === "key" || name === "draw") return;
  if (PROPERTIES.has(name)) {
    if (element[name] !== value) element[name] = value ?? "";
  } else if (name.startsWith("on")) {
    // The page is drawn at once, so that the next key or click finds handlers that know of this one.
    element[name] = value && ((event) => void (value(event), drawPage()));
  } else if (name === "style") {
    for (const [key, it] of Object.entries(value ?? {})) if (it !== old?.[key]) element.style[key] = it;
  } else if (value !== old) {
    if (value == null || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
}

function place(parent, old, fresh) {
  if (old) old.replaceWith(fresh);
  else parent.append(fresh);
  return fresh;
}

function patchText(parent, old, wanted) {
  const text = wanted == null || wanted === false ? "" : String(wanted);
  if (old?.nodeType !== Node.TEXT_NODE) return place(parent, old, new Text(text));
  if (old.data !== text) old.data = text;
  return old;
}

function patchElement(parent, old, wanted) {
  const { tag, attributes, children } = wanted;
  const isShape = tag === "svg" || parent.namespaceURI === SVG;
  const element = old?.described?.tag === tag && old.described.attributes.key === attributes.key
    ? old : place(parent, old, isShape ? document.createElementNS(SVG, tag) : document.createElement(tag));
  const before = element.described?.attributes ?? {};
  element.described = { tag, attributes };
  if (!attributes.draw) patch(element, children);
  for (const name of Object.keys({ ...before, ...attributes })) setAttribute(element, name, attributes[name], before[name]);
  if (attributes.draw) drawings.push(() => attributes.draw(element));
  return element;
}

export function patch(parent, children) {
  let old = parent.firstChild;
  for (const wanted of children) old = (wanted?.tag ? patchElement : patchText)(parent, old, wanted).nextSibling;
  while (old) {
    const next = old.nextSibling;
    old.remove();
    old = next;
  }
}

let drawPage = () => {};
const drawings = [];
let due = false;

export function mount(root, describe) {
  drawPage = () => {
    due = false;
    const focused = document.activeElement;
    patch(root, describe());
    for (const draw of drawings.splice(0)) draw();
    // If the focus has gone with its element, the keyboard goes on from the view's own start.
    if (!focused.isConnected && document.activeElement === document.body)
      (root.querySelector("[data-focus]") ?? root.querySelector("h1"))?.focus({ preventScroll: true });
  };
  drawPage();
}

// Event handlers need not call this.
export function redraw() {
  if (!due) requestAnimationFrame(drawPage);
  due = true;
}
