// Pan and zoom a picture inside a frame.

const LARGEST_FIT = 1.15;
const SMALLEST_LEGIBLE = 0.8; // A node's name is then 10.4 pixels high, and other text 9.6.
const MARGIN = 10;
const DRAG_DISTANCE = 4;

export function camera(frame) {
  let picture, subject, size, scale, x, y, chosen, dragged;

  const fitting = () =>
    Math.min(
      (frame.clientWidth - 2 * MARGIN) / size.width,
      (frame.clientHeight - 2 * MARGIN) / size.height,
      LARGEST_FIT,
    );

  function place() {
    const confined = (offset, length, room) =>
      length <= room
        ? (room - length) / 2
        : Math.min(MARGIN, Math.max(offset, room - length - MARGIN));
    x = confined(x, size.width * scale, frame.clientWidth);
    y = confined(y, size.height * scale, frame.clientHeight);
    picture.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
    const cut = size.width * scale > frame.clientWidth || size.height * scale > frame.clientHeight;
    frame.classList.toggle("lgk-pannable", cut);
  }

  /** Move only if `element` is out of sight, so that the picture stays still where it can. */
  function reveal(element) {
    subject = element;
    if (!element || !(scale > 0)) return;
    const box = element.getBoundingClientRect();
    const room = frame.getBoundingClientRect();
    if (box.left < room.left || box.right > room.right) {
      x += (room.left + room.right - box.left - box.right) / 2;
    }
    if (box.top < room.top || box.bottom > room.bottom) {
      y += room.top + room.height / 3 - (box.top + box.bottom) / 2;
    }
    place();
  }

  function settle() {
    if (!picture || !frame.clientWidth) return;
    if (!chosen) scale = Math.max(fitting(), SMALLEST_LEGIBLE);
    place();
    reveal(subject);
  }

  function zoom(factor, aboutX = frame.clientWidth / 2, aboutY = frame.clientHeight / 2) {
    if (!picture) return;
    const ratio = Math.min(3, Math.max(fitting(), scale * factor)) / scale;
    [x, y] = [aboutX - (aboutX - x) * ratio, aboutY - (aboutY - y) * ratio];
    scale *= ratio;
    chosen = true;
    place();
  }

  frame.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return; // The plain wheel scrolls the notebook.
    event.preventDefault();
    const { left, top } = frame.getBoundingClientRect();
    zoom(Math.exp(-event.deltaY / 300), event.clientX - left, event.clientY - top);
  });
  let grip;
  frame.addEventListener("pointerdown", (event) => {
    grip = picture && { atX: event.clientX, atY: event.clientY, x, y };
    dragged = false;
  });
  frame.addEventListener("pointermove", (event) => {
    if (!event.buttons) grip = undefined;
    if (!grip) return;
    const [across, down] = [event.clientX - grip.atX, event.clientY - grip.atY];
    if (!dragged && Math.hypot(across, down) < DRAG_DISTANCE) return;
    dragged = true;
    frame.setPointerCapture(event.pointerId);
    [x, y] = [grip.x + across, grip.y + down];
    place();
  });
  frame.addEventListener("click", (event) => dragged && event.stopPropagation(), true);
  new ResizeObserver(settle).observe(frame);

  return {
    reveal,
    zoom,
    fit: () => zoom(0),
    /** A picture opens whole if it can be read so. Otherwise it is panned. */
    show(svg) {
      picture = svg;
      if (!svg) return;
      size = svg.viewBox.baseVal;
      Object.assign(svg.style, { width: `${size.width}px`, height: `${size.height}px` });
      [x, y, scale, chosen, subject] = [0, 0, 0, false, undefined];
      settle();
    },
  };
}
