// Draws figures with Plotly and lists, for each, what is clipped or overlaps.

const SLACK = 1.5; // pixels
const LEADING = 0.15; // the share of a line's box, above and below, that has no ink

const PARTS = {
  title: ".gtitle",
  subtitle: ".gtitle-subtitle",
  legend: ".infolayer > [class^=legend] > .bg",
  "colour bar": ".colorbar",
  "axis title": ".infolayer > g > text:is([class^=x], [class^=y])",
  tick: ".cartesianlayer [class$=tick] > text",
  annotation: ".annotation-text",
  value: ".textpoint text, .bartext",
  "plot area": ".draglayer .nsewdrag",
};
const ON_THE_PLOT = ["annotation", "value"];

// A missing font falls back, and then its width depends on the fallback.
function isInstalled(font) {
  const pen = document.createElement("canvas").getContext("2d");
  const [first, second] = ["monospace", "serif"].map((fallback) => {
    pen.font = `40px "${font}", ${fallback}`;
    return pen.measureText("Will it fit?").width;
  });
  return first === second;
}

function partsOf(page) {
  return Object.entries(PARTS).flatMap(([kind, selector]) =>
    [...page.querySelectorAll(selector)]
      .filter((node) => node.tagName !== "text" || node.textContent.trim())
      .map((node) => ({ kind, node, box: inkOf(node), name: `${kind} ${node.textContent.slice(0, 30)}` }))
      .filter(({ box }) => box.right > box.left),
  );
}

function inkOf(node) {
  const { left, right, top, bottom, height } = node.getBoundingClientRect();
  const size = node.tagName === "text" ? parseFloat(node.style.fontSize) : 0;
  const air = LEADING * Math.min(size, height);
  return { left, right, top: top + air, bottom: bottom - air };
}

function isInside(inner, outer) {
  const overruns = [
    outer.left - inner.left,
    inner.right - outer.right,
    outer.top - inner.top,
    inner.bottom - outer.bottom,
  ];
  return Math.max(...overruns) <= SLACK;
}

function overlap(a, b) {
  const across = Math.min(a.right, b.right) - Math.max(a.left, b.left);
  const down = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
  return Math.min(across, down) > SLACK;
}

// The upright boxes around slanted labels overlap even where their letters do not.
function slantedOverlap(a, b) {
  const [first, second] = [a, b].map(({ node }) => node.getScreenCTM());
  const apart = Math.abs(first.inverse().multiply(second).f);
  return apart < Math.max(a.node.getBBox().height, b.node.getBBox().height) - SLACK;
}

function isSlanted({ node }) {
  return /rotate\(-?45/.test(node.getAttribute("transform") ?? "");
}

function collide(a, b) {
  if (!overlap(a.box, b.box)) return false;
  if (isSlanted(a) && isSlanted(b)) return slantedOverlap(a, b);
  return !(b.kind === "plot area" && ON_THE_PLOT.includes(a.kind));
}

function faultsOf(page, parts) {
  const edges = page.querySelector(".main-svg").getBoundingClientRect();
  const faults = [];
  parts.forEach((part, index) => {
    if (!isInside(part.box, edges)) faults.push(`${part.name} is clipped`);
    for (const other of parts.slice(index + 1)) {
      if (collide(part, other)) faults.push(`${part.name} overlaps ${other.name}`);
    }
  });
  for (const bar of page.querySelectorAll(".scrollbar")) {
    if (bar.getBoundingClientRect().height) faults.push("a legend hides entries behind a scroll bar");
  }
  return faults;
}

async function measure(figures, font) {
  const found = { installed: isInstalled(font), figures: {} };
  for (const [name, { data, layout }] of Object.entries(figures)) {
    const page = document.body.appendChild(document.createElement("div"));
    layout.font = { ...layout.font, family: `"${font}"` };
    await Plotly.newPlot(page, data, layout, { displayModeBar: false });
    const parts = partsOf(page);
    found.figures[name] = {
      faults: faultsOf(page, parts),
      kinds: [...new Set(parts.map(({ kind }) => kind))],
    };
    Plotly.purge(page);
    page.remove();
  }
  document.documentElement.replaceChildren(JSON.stringify(found));
}
