// Where the timeline's columns lie, and how much of a caption fits in one.

const DOT = 16;
const [NARROWEST, WIDEST] = [92, 116];

/**
 * Lay out `count` columns in `room`. One is narrow if it has only idle steps, and no branch
 * starts in it. `offsets` has the middle of each, from that of the first.
 */
export function layOut({ tree, branches }, columns, count, room) {
  const ghosts = new Set(branches.filter((b) => b.ahead).map((b) => tree[b.tip].depth + 1));
  const isDot = ({ idle, lane, parent }) => idle && tree[parent].lane === lane;
  const narrow = Array.from(
    { length: count },
    (_, depth) => !ghosts.has(depth) && columns[depth].every((number) => isDot(tree[number])),
  );
  const dots = narrow.filter(Boolean).length;
  const pitch = Math.max(NARROWEST, Math.min(WIDEST, (room - dots * DOT) / (count - dots - 1)));
  const widths = narrow.map((isNarrow) => (isNarrow ? DOT : pitch));
  const offsets = [0];
  for (let depth = 1; depth < count; depth++)
    offsets.push(offsets[depth - 1] + (widths[depth - 1] + widths[depth]) / 2);
  return { pitch, widths, offsets };
}

const ruler = document.createElement("canvas").getContext("2d");

/** Cut a caption to `room` pixels of `font`. A count or a mark at its end is kept. */
export function fitted(text, room, font) {
  ruler.font = font;
  const fits = (it) => ruler.measureText(it).width <= room;
  if (fits(text)) return text;
  const [, start, end] = text.match(/^(.*?)((?: ×\d+)?(?: \?)?)$/s);
  const letters = [...start].slice(0, 40);
  while (letters.length && !fits(`${letters.join("")}…${end}`)) letters.pop();
  return `${letters.join("").trimEnd()}…${end}`;
}
