// Draws each timeline from its rows of letters, which lanes.rs explains. All timelines on a page share one view.
"use strict";
const MARGIN = 150, AXIS = 20, LEAST_CELLS = 16;
const look = getComputedStyle(document.body);
const colours = [0, 1, 2, 3, 4, 5, 6].map(index => look.getPropertyValue("--a" + index));
const timelines = [...document.querySelectorAll(".lanes")].map(box => ({
  box,
  canvas: box.querySelector("canvas"),
  rows: [...box.querySelectorAll("i")].map(row => ({ name: row.dataset.name, cells: row.textContent })),
}));
const whole = [+timelines[0].box.dataset.from, +timelines[0].box.dataset.to];
let view = whole;

// Where a pixel has several cells, a marked one shows, and else their mean.
function pixel(cells, from, to) {
  let computing = 0, waiting = 0, count = 0, marked = 0;
  for (let index = from; index < to; index++) {
    const code = cells.charCodeAt(index);
    if (code >= 97) [computing, waiting, count] = [computing + code - 97, waiting + 105 - code, count + 1];
    else if (code >= 65) marked = Math.max(marked, code - 65);
    else if (code >= 48) [computing, count] = [computing + code - 48, count + 1];
  }
  const rest = 2 * waiting >= 8 * count - computing ? 2 : 1;
  return marked ? [marked, 0] : count ? [rest, computing / count / 8] : null;
}

function draw({ box, canvas, rows }) {
  const height = Math.max(11, Math.min(30, Math.floor(420 / rows.length)));
  [canvas.width, canvas.height] = [canvas.clientWidth, AXIS + rows.length * height];
  const pen = canvas.getContext("2d"), width = canvas.width - MARGIN, length = view[1] - view[0];
  const digits = Math.max(0, Math.min(9, 2 - Math.floor(Math.log10(length))));
  const write = (text, x, y, align) => {
    Object.assign(pen, { fillStyle: look.color, font: "11px system-ui", textAlign: align, textBaseline: "middle" });
    pen.fillText(text, x, y, MARGIN - 6);
  };
  for (let tick = 0; tick <= 4; tick++)
    write((view[0] + length * tick / 4).toFixed(digits) + " s", MARGIN + width * tick / 4, 8, ["left", "center", "center", "center", "right"][tick]);
  rows.forEach(({ name, cells }, row) => {
    const top = AXIS + row * height, cell = x => (view[0] + length * x / width - whole[0]) / (whole[1] - whole[0]) * cells.length;
    write(name, 0, top + height / 2, "left");
    for (let x = 0; x < width; x++) {
      const from = Math.floor(cell(x)), shown = pixel(cells, from, Math.max(from + 1, Math.floor(cell(x + 1))));
      if (!shown) continue;
      const filled = Math.round(shown[1] * (height - 2));
      pen.fillStyle = colours[shown[0]];
      pen.fillRect(MARGIN + x, top, 1, height - 2);
      pen.fillStyle = colours[0];
      pen.fillRect(MARGIN + x, top + height - 2 - filled, 1, filled);
    }
  });
  box.querySelector("output").value = `Showing ${view[0].toFixed(digits)} to ${view[1].toFixed(digits)} s.`;
}

function show(from, length) {
  const all = whole[1] - whole[0], cells = Math.max(LEAST_CELLS, ...timelines.map(({ rows }) => rows[0]?.cells.length ?? 0));
  length = Math.min(all, Math.max(length, all * LEAST_CELLS / cells));
  from = Math.max(whole[0], Math.min(from, whole[1] - length));
  view = [from, from + length];
  timelines.forEach(draw);
}

const zoom = (factor, place) => show(view[0] + (view[1] - view[0]) * place * (1 - factor), (view[1] - view[0]) * factor);
const pan = share => show(view[0] + (view[1] - view[0]) * share, view[1] - view[0]);
for (const { box, canvas } of timelines) {
  const place = event => Math.max(0, (event.offsetX - MARGIN) / (canvas.width - MARGIN));
  canvas.onwheel = event => (event.preventDefault(), zoom(event.deltaY < 0 ? 0.7 : 1 / 0.7, place(event)));
  canvas.ondblclick = event => zoom(0.25, place(event));
  canvas.onpointermove = event => event.buttons && pan(-event.movementX / (canvas.width - MARGIN));
  canvas.onkeydown = ({ key }) => ({ "+": () => zoom(0.5, 0.5), "-": () => zoom(2, 0.5), ArrowLeft: () => pan(-0.25), ArrowRight: () => pan(0.25) })[key]?.();
  box.querySelector("button").onclick = () => show(0, Infinity);
}
for (const button of document.querySelectorAll("li button"))
  button.onclick = () => {
    show(+button.dataset.from, button.dataset.to - button.dataset.from);
    timelines.at(-1).canvas.scrollIntoView({ block: "nearest" });
  };
onresize = () => timelines.forEach(draw);
onresize();
