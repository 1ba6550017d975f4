import { SIDE, asMnist, trace } from "./ink.js";

const REACH = 3; // deviations of the prior, to either side
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const $ = (id) => document.getElementById(id);
const clamp = (value) => Math.min(Math.max(value, 0), 1);

function paint(canvas, pixels) {
  const image = new ImageData(SIDE, SIDE);
  pixels.forEach((value, i) => image.data.set([255 * value, 255 * value, 255 * value, 255], 4 * i));
  canvas.getContext("2d").putImageData(image, 0, 0);
}

// Places on a pad run from 0 to 1 each way.
function mark(pad, [x, y]) {
  Object.assign(pad.querySelector(".dot").style, { left: `${100 * x}%`, top: `${100 * y}%` });
}

// Follows the first finger on the pad until it lifts, and no other.
function onDrag(pad, move) {
  let finger = null;
  pad.onpointerdown = pad.onpointermove = (event) => {
    const begins = event.type === "pointerdown" && finger === null && event.button === 0;
    if (begins) pad.setPointerCapture((finger = event.pointerId));
    if (event.pointerId !== finger) return;
    const box = pad.getBoundingClientRect();
    move([(event.clientX - box.x) / box.width, (event.clientY - box.y) / box.height].map(clamp), begins);
  };
  pad.onpointerup = pad.onpointercancel = (event) => {
    if (event.pointerId === finger) finger = null;
  };
}

async function samples(model) {
  const canvases = Array.from({ length: 16 }, () =>
    Object.assign(document.createElement("canvas"), { width: SIDE, height: SIDE }),
  );
  $("samples").append(...canvases);
  $("again").onclick = async () => {
    for (const canvas of canvases) paint(canvas, await model.sample());
  };
  await $("again").onclick();
}

async function latentSpace(model) {
  const sliders = Array.from({ length: model.latents }, (_, j) => {
    const slider = document.createElement("input");
    Object.assign(slider, { type: "range", min: -REACH, max: REACH, step: 0.05, ariaLabel: `Latent ${j + 1}` });
    const label = document.createElement("label");
    label.append(j + 1, slider);
    $("sliders").append(label);
    return slider;
  });
  async function show() {
    const z = sliders.map((slider) => slider.valueAsNumber);
    mark($("plane"), [0.5 + z[0] / (2 * REACH), 0.5 - z[1] / (2 * REACH)]);
    paint($("decoded"), await model.decode(z));
  }
  $("sliders").oninput = show;
  onDrag($("plane"), ([x, y]) => {
    [sliders[0].value, sliders[1].value] = [REACH * (2 * x - 1), REACH * (1 - 2 * y)];
    show();
  });
  $("another").onclick = async () => {
    (await model.encode(await model.sample())).forEach((value, j) => (sliders[j].value = value));
    await show();
  };
  await $("another").onclick();
}

// `scores` are the anomaly scores of real digits.
function ownDigit(model, scores) {
  let strokes = [];
  let pen = [0.5, 0.25];
  let lifted = true;
  let latest = 0;

  async function show() {
    const turn = ++latest;
    trace($("drawing"), strokes, 0.05);
    if (!strokes.length) {
      for (const id of ["centred", "reconstruction"]) paint($(id), []);
      $("score").value = "Nothing is drawn yet.";
      return;
    }
    await new Promise(requestAnimationFrame); // a pen reports more often than a screen draws
    if (turn !== latest) return;
    const x = asMnist(strokes);
    const [redrawn, score] = [await model.decode(await model.encode(x)), await model.score(x)];
    if (turn !== latest) return;
    paint($("centred"), x);
    paint($("reconstruction"), redrawn);
    const percent = Math.floor((100 * scores.filter((real) => real < score).length) / scores.length);
    $("score").value = `Your drawing is stranger than ${percent}% of real digits.`;
  }

  onDrag($("sheet"), (to, begins) => {
    if (begins || !strokes.length) strokes.push([]);
    strokes.at(-1).push(to);
    mark($("sheet"), (pen = to));
    show();
  });
  $("sheet").onkeydown = (event) => {
    if (!ARROWS[event.key]) return;
    event.preventDefault();
    if (event.shiftKey && (lifted || !strokes.length)) strokes.push([pen]);
    mark($("sheet"), (pen = pen.map((at, axis) => clamp(at + ARROWS[event.key][axis] / 14))));
    if ((lifted = !event.shiftKey)) return;
    strokes.at(-1).push(pen);
    show();
  };
  $("clear").onclick = () => {
    strokes = [];
    show();
  };
  mark($("sheet"), pen);
}

try {
  const model = await (await import("./model.js")).load("mnist.tflite");
  await samples(model);
  await latentSpace(model);
  ownDigit(model, await (await fetch("scores.json")).json());
  Object.assign($("controls"), { disabled: false, inert: false });
  $("status").textContent = "The model runs on your own machine. Nothing is sent anywhere.";
} catch (error) {
  $("status").role = "alert";
  $("status").textContent = `The model did not load: ${error.message}. Run “make browser”, and open the address that it prints.`;
}
