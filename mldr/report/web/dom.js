// Small helpers for building the page. Users' text only ever becomes text nodes and attributes.

const byId = (id) => document.getElementById(id);
const isPressed = (id) => byId(id).getAttribute("aria-pressed") === "true";

/** Make an element from "tag.class", its attributes and its children. `--x` sets a CSS variable. */
function make(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  element.append(...children.filter((child) => child !== null));
  return element;
}

/** Replace an element's children, and give the focus back to the one with the same `data-key`. */
function refill(parent, children) {
  const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  parent.replaceChildren(...children);
  if (key) (parent.querySelector(`[data-key="${key}"]`) ?? byId("grid")).focus();
}

const NUMBERS = new Intl.NumberFormat("en");
const figure = (count) => NUMBERS.format(count);
const counted = (count, noun) => `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

/** Text to search by, without case or accents. */
const folded = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

/** Each label's hue. Steps of the golden angle keep neighbours apart. */
const hue = (label) => (325 + label * 137.5) % 360;
const dot = (label) => make("span.dot", { "--hue": hue(label) });

let messageTimer;

/** Show a passing message, which screen readers announce. */
function say(text) {
  byId("message").textContent = text;
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => byId("message").replaceChildren(), 6000);
}
