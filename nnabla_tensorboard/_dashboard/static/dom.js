// Making elements. Children that are strings become text nodes, so a user's names never become markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== null && value !== undefined) element.setAttribute(name, value);
  }
  return replace(element, children);
}

export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Arrays are flattened. Null, undefined and false are left out, so that `condition && child` works. */
export function replace(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => (child ?? false) !== false));
  return element;
}

/** Returns a function that says whether its arguments differ from those of its last call. */
export function changeDetector() {
  let last = null;
  return (...now) => {
    const changed = last?.length !== now.length || now.some((value, index) => !Object.is(value, last[index]));
    last = now;
    return changed;
  };
}
