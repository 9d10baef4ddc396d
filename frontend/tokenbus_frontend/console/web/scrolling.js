// Keeps the end of the chat in view, unless the reader has left it.

const NEAR_THE_END = 40;

// The end moves when the text grows, and also when Settings, a long message or a keyboard takes room.
function followTheEnd(scroller, isReading) {
  let end = 0;
  const observer = new ResizeObserver(() => {
    const earlierEnd = end;
    end = scroller.scrollHeight - scroller.clientHeight;
    if (scroller.scrollTop > earlierEnd - NEAR_THE_END && !isReading()) scroller.scrollTop = end;
  });
  for (const node of [scroller, ...scroller.children]) observer.observe(node);
}
