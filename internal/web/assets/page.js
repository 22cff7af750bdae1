// Fetches the page again every few seconds. Only what differs is replaced, so scrolling and selections stay.
"use strict";

const refreshEvery = 3000;

/**
 * @param {Element | ChildNode} shown
 * @param {Element | ChildNode} fresh
 */
function update(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  const sameShape = shown.cloneNode().isEqualNode(fresh.cloneNode()) && shown.childNodes.length === fresh.childNodes.length;
  if (sameShape) {
    [...fresh.childNodes].forEach((child, i) => update(shown.childNodes[i], child));
  } else {
    shown.replaceWith(fresh);
  }
}

async function refresh() {
  try {
    const response = await fetch(location.href);
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    if (!fresh.getElementById("stale")) throw new Error("a proxy answered in the page's place");
    update(document.body, fresh.body);
  } catch {
    document.getElementById("stale")?.removeAttribute("hidden");
  }
  setTimeout(refresh, refreshEvery);
}

setTimeout(refresh, refreshEvery);
