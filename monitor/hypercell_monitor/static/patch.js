// Makes a part of the page like a fresh copy of it, and leaves alone what is the same. So the focus, scroll positions,
// typed text and drawings stay.

const DRAWN = "[data-chart], [data-heat]";

const keyOf = (node) => `${node.nodeName} ${node.id || node.className}`;

// Return the first node from `next` on that can become `fresh`. Text is not looked for further on.
function counterpart(fresh, next) {
  for (let node = next; node; node = node.nextSibling) {
    if (keyOf(node) === keyOf(fresh)) return node;
    if (fresh.nodeType !== Node.ELEMENT_NODE) break;
  }
  return null;
}

// `isHeld` says which elements are not to be touched.
export function patch(old, fresh, isHeld) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (isHeld(old) || old.isEqualNode(fresh)) return;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  if (old.matches(DRAWN)) return;
  let next = old.firstChild;
  const removeUpTo = (end) => {
    while (next !== end) {
      const gone = next;
      next = next.nextSibling;
      gone.remove();
    }
  };
  for (const child of [...fresh.childNodes]) {
    const match = counterpart(child, next);
    if (match) {
      removeUpTo(match);
      next = match.nextSibling;
      patch(match, child, isHeld);
    } else {
      old.insertBefore(child, next);
    }
  }
  removeUpTo(null);
}
