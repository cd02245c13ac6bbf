"use strict";
const getElement = (id) => document.getElementById(id);
const data = JSON.parse(getElement("data").textContent);
const { steps, size, formulas, actions, objects, fields } = data;
const objectColors = new Map(objects);
const scrub = getElement("scrub");
const jumpButtons = document.querySelectorAll(".jumps button");
const STEPS_PER_SECOND = 15;
const [PULL_COLOR, PUSH_COLOR] = ["#3dff7a", "#ff4d4d"];
// Lengths on the frame are in game pixels, and these scale with its size.
const UNIT = Math.max(...size) / 210;
let timer = null;

// Names and formulas enter the page only as text nodes.
function makeElement(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function makeBar(label, value, fraction, color, className = "", title = label) {
  const fill = makeElement("i", "");
  const width = 50 * Math.min(Math.abs(fraction), 1);
  Object.assign(fill.style, { left: `${fraction < 0 ? 50 - width : 50}%`, width: `${width}%`, background: color });
  const cells = [makeElement("span", "label", label), makeElement("span", "track", fill), makeElement("span", "value", value)];
  return Object.assign(makeElement("div", className, ...cells), { title });
}

function makeShape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function makeBox([name, x, y, width, height], index, all) {
  const color = objectColors.get(name);
  const shapes = [makeShape("rect", { x: x - UNIT, y: y - UNIT, width: width + 2 * UNIT, height: height + 2 * UNIT, stroke: color, opacity: 0.8 })];
  // One label for each class is enough: the color identifies the other instances. Arrows mark the player.
  if (all.findIndex(([other]) => other === name) === index && !(name === "player" && moves.length)) {
    const isRight = x > 0.75 * size[0];
    const position = { x: isRight ? x + width : x, y: y < 8 * UNIT ? y + height + 6 * UNIT : y - 2.5 * UNIT };
    shapes.push(makeShape("text", { ...position, fill: color, "font-size": 5 * UNIT, "text-anchor": isRight ? "end" : "start" }, name));
  }
  return shapes;
}

// Returns the first `length` pixels of the polyline `points`, which alternates x and y.
function truncatePath(points, length) {
  for (let i = 2; i < points.length; i += 2) {
    const [dx, dy] = [points[i] - points[i - 2], points[i + 1] - points[i - 1]];
    const fraction = length / Math.hypot(dx, dy);
    if (fraction < 1) return [...points.slice(0, i), points[i - 2] + fraction * dx, points[i - 1] + fraction * dy];
    length -= Math.hypot(dx, dy);
  }
  return points;
}

function makePull({ points, amount, range }) {
  const style = { stroke: amount > 0 ? PULL_COLOR : PUSH_COLOR, "stroke-width": 1 + 3 * Math.abs(amount), opacity: 0.5 + 0.4 * Math.abs(amount) };
  const solid = makeShape("polyline", { ...style, points: truncatePath(points, range || Infinity) });
  return range ? [makeShape("polyline", { ...style, points, "stroke-dasharray": "1 7" }), solid] : [solid];
}

const isPressed = (vector, action) => vector[0] * action.vector[0] + vector[1] * action.vector[1] > 0;
// Maps pairs of distances along `vector` and across it to x and y.
const rotatePoints = ([x, y], [dx, dy], pairs) => pairs.flatMap(([along, across]) => [x + along * dx - across * dy, y + along * dy + across * dx]);

function makeArrows(step, origin, selected) {
  const logits = actions.flatMap((action, i) => (action.isMove || !action.vector.some(Boolean) ? [step.logits[i]] : []));
  const [lowest, highest] = [Math.min(...logits), Math.max(...logits)];
  return moves.flatMap((move) => {
    const tip = UNIT * (11 + (15 * (step.logits[actions.indexOf(move)] - lowest)) / (highest - lowest || 1));
    const head = [[tip - 3 * UNIT, 2.5 * UNIT], [tip, 0], [tip - 3 * UNIT, -2.5 * UNIT]];
    const points = rotatePoints(origin, move.vector, [[7 * UNIT, 0], [tip, 0], ...head]);
    const [stroke, width] = isPressed(move.vector, selected) ? ["white", 3.5] : ["#aab2c0", 2];
    return [
      makeShape("polyline", { points, stroke: "black", "stroke-width": width + 2.5 }),
      makeShape("polyline", { points, stroke, "stroke-width": width, "data-action": move.name }),
    ];
  });
}

function makeField({ name, vector, ahead, aside }, origin) {
  const color = objectColors.get(name);
  const points = rotatePoints(origin, vector, [[0, -aside], [ahead, 0], [0, aside]]);
  return makeShape("polygon", { points, stroke: color, "stroke-opacity": 0.7, fill: color, "fill-opacity": 0.12 });
}

function drawOverlay(step, selected) {
  const player = step.boxes.find(([name]) => name === "player");
  const origin = player && [player[1] + player[3] / 2, player[2] + player[4] / 2];
  const activeFields = origin ? fields.filter(({ vector }) => isPressed(vector, selected)) : [];
  getElement("boxes").replaceChildren(...step.boxes.flatMap(makeBox));
  getElement("pulls").replaceChildren(...step.pulls.flatMap(makePull));
  getElement("fields").replaceChildren(...activeFields.map((field) => makeField(field, origin)));
  getElement("arrows").replaceChildren(...(origin ? makeArrows(step, origin, selected) : []));
}

const moves = actions.filter((action) => action.isMove);
const formatNumber = (value) => (Math.abs(value) < 1e5 ? value.toFixed(Math.abs(value) < 100 ? 2 : 0) : value.toExponential(0));

// The rows add up to the lead of the selected action.
function makeReasons(step, selected, runnerUp) {
  const [first, second = first] = step.topActions;
  const lead = step.logits[first] - step.logits[second];
  const rows = step.terms.map(([formula, amount, action]) => [`${action}: ${formulas[formula][1] || formulas[formula][0]}`, amount, formulas[formula][0]]);
  const remainder = rows.reduce((rest, [, amount]) => rest - amount, lead - step.constant);
  rows.push(...[["all other terms", remainder], ["the constants", step.constant]].filter(([, amount]) => Math.abs(amount) >= 0.005));
  const largest = Math.max(lead, ...rows.map(([, amount]) => Math.abs(amount))) || 1;
  const makeRow = ([label, amount, title], className) =>
    makeBar(label, (amount > 0 ? "+" : "") + formatNumber(amount), amount / largest, (amount > 0 ? selected : runnerUp).color, className, title);
  return [
    ...step.conditions.map(([formula, outcome]) => makeBar(formulas[formula][0], outcome ? "yes" : "no", 0, "", "condition")),
    ...rows.map((row) => makeRow(row, "term")),
    makeRow([lead ? `the lead of ${selected.name}` : "a tie: the earlier action", lead], "total"),
  ];
}

function findJump({ dataset: { kind, sign } }) {
  const step = scrub.valueAsNumber;
  return sign > 0 ? data[kind].find((each) => each > step) : data[kind].findLast((each) => each < step);
}

function renderStep() {
  const step = steps[scrub.valueAsNumber];
  const [selected, runnerUp] = step.topActions.map((index) => actions[index]);
  const largestLogit = Math.max(...step.logits.map(Math.abs)) || 1;
  getElement("frame").src = step.frame;
  drawOverlay(step, selected);
  getElement("step").textContent = `step ${scrub.value}`;
  getElement("step-argument").textContent = scrub.value;
  getElement("logits").replaceChildren(
    ...actions.map((action, i) =>
      makeBar(action.name, formatNumber(step.logits[i]), step.logits[i] / largestLogit, action.color, action === selected ? "selected" : ""),
    ),
  );
  getElement("why").textContent = runnerUp ? `Why ${selected.name}, not ${runnerUp.name}` : `${selected.name} is its only action`;
  getElement("reasons").replaceChildren(...(runnerUp ? makeReasons(step, selected, runnerUp) : []));
  for (const button of jumpButtons) button.disabled = findJump(button) === undefined;
}

function setPlaying(playing) {
  clearInterval(timer);
  timer = playing ? setInterval(advanceStep, 1000 / STEPS_PER_SECOND) : null;
  getElement("play").textContent = playing ? "Pause" : "Play";
}

function advanceStep() {
  scrub.value = (scrub.valueAsNumber + 1) % steps.length;
  renderStep();
}

function drawStrip() {
  const strip = getElement("strip");
  strip.width = steps.length;
  const context = strip.getContext("2d");
  steps.forEach((step, x) => {
    context.fillStyle = actions[step.topActions[0]].color;
    context.fillRect(x, 8, 1, 12);
  });
  for (const [marks, color, width] of [[data.rewards, "#1a7f37", 2], [data.losses, "#cf222e", 6]]) {
    context.fillStyle = color;
    for (const x of marks) context.fillRect(x - width / 2, 0, width, 6);
  }
}

scrub.addEventListener("input", () => {
  setPlaying(false);
  renderStep();
});
for (const button of jumpButtons) {
  button.addEventListener("click", () => {
    setPlaying(false);
    scrub.value = findJump(button);
    renderStep();
  });
}
for (const checkbox of document.querySelectorAll(".layers input")) {
  checkbox.addEventListener("change", () => (getElement(checkbox.dataset.layer).style.display = checkbox.checked ? "" : "none"));
}
getElement("play").addEventListener("click", () => setPlaying(timer === null));
getElement("logits").classList.toggle("many", actions.length > 8);
drawStrip();
// An episode starts with an empty screen, so show the early step with the most objects.
const boxCounts = steps.slice(0, 100).map((step) => step.boxes.length);
scrub.value = boxCounts.lastIndexOf(Math.max(...boxCounts));
renderStep();
