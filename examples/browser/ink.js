// A drawing is a list of strokes. Each is a list of points [x, y], from 0 to 1 across the pad.
export const SIDE = 28;
const BOX = 20; // MNIST fits each digit into a box of this many pixels,
const MIDDLE = 14; // and puts its centre of mass on this row and column.
const PEN = 2.6; // pixels: the width of a usual stroke in MNIST
const MAX_ZOOM = 8; // so that a dot stays a dot

export function trace(canvas, strokes, width) {
  const ink = canvas.getContext("2d", { willReadFrequently: true });
  ink.reset();
  ink.scale(canvas.width, canvas.height);
  Object.assign(ink, { strokeStyle: "#fff", lineWidth: width, lineCap: "round", lineJoin: "round" });
  for (const stroke of strokes) {
    ink.moveTo(stroke[0][0] + 1e-4, stroke[0][1]); // a line of no length leaves no ink
    for (const point of stroke) ink.lineTo(...point);
  }
  ink.stroke();
  return ink;
}

function pixelsOf(strokes) {
  const ink = trace(new OffscreenCanvas(SIDE, SIDE), strokes, PEN / SIDE);
  const { data } = ink.getImageData(0, 0, SIDE, SIDE);
  return Array.from({ length: SIDE * SIDE }, (_, i) => data[4 * i + 3] / 255);
}

// The pixels of the drawing, from 0 to 1, scaled and centred as MNIST's digits were.
export function asMnist(strokes) {
  const along = [0, 1].map((axis) => strokes.flat().map((point) => point[axis]));
  const [low, high] = [Math.min, Math.max].map((end) => along.map((all) => all.reduce((a, b) => end(a, b))));
  const zoom = Math.min((BOX - PEN) / SIDE / Math.max(high[0] - low[0], high[1] - low[1]), MAX_ZOOM);
  const placed = (shift) =>
    strokes.map((stroke) =>
      stroke.map((point) => point.map((at, axis) => 0.5 + zoom * (at - (low[axis] + high[axis]) / 2) + shift[axis])),
    );
  const boxed = pixelsOf(placed([0, 0]));
  const total = (weigh) => boxed.reduce((sum, value, i) => sum + value * weigh(i), 0);
  const centre = [total((i) => i % SIDE), total((i) => Math.floor(i / SIDE))].map((sum) => sum / total(() => 1));
  return pixelsOf(placed(centre.map((at) => (MIDDLE - at) / SIDE)));
}
