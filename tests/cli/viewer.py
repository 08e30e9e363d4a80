# SPDX-License-Identifier: MIT
"""The interactive page as its reader sees it, and traces that several of its tests use."""

import json
import re
from urllib.parse import parse_qs

from browser import Tab

SUMMARY_WIDTH = 112
NAMES = "#names [data-key] > :first-child"

# writer's write() wakes reader, which then wakes logger. A timer had woken writer.
CHAIN = """
thread writer 10
thread reader 11 pid=10 process=writer
thread logger 30
0     0 run idle
50us  0 irq_enter 236 local_timer +vector
55us  0 wakeup writer
60us  0 irq_exit 236 local_timer +vector
70us  0 switch writer
200us 0 syscall_enter write 4
220us 0 wakeup reader
250us 0 syscall_exit write -11
0     1 run reader
10us  1 syscall_enter read 3
20us  1 switch logger sleeping
30us  1 syscall_enter futex
40us  1 switch idle sleeping
300us 1 switch reader
320us 1 syscall_exit read 1
400us 1 syscall_enter futex
410us 1 wakeup logger
450us 1 syscall_exit futex 1
500us 1 switch logger runnable
510us 1 syscall_exit futex 0
end 1ms
"""

OVERLAYS = """
thread api 100
name cgroup 7 /batch.slice
0     0 run api
0     0 frequency 0 2400000
100us 0 mark request 18446744073709551615
110us 0 rpc begin 77 Lookup
150us 0 number depth 42
200us 0 lock acquired 1 cache
300us 0 lock released 1 cache
310us 0 queue in 5 inbox
400us 0 queue out 5 inbox
410us 0 rpc end 77 Lookup
500us 0 mark /request 18446744073709551615
550us 0 sample 0x4005d0 +user
600us 0 packet in 9
650us 0 frequency 0 800000
700us 0 counts 1500 3
700us 0 syscall_enter getppid
710us 0 syscall_exit getppid 1
800us 0 throttle 0 7 1
900us 0 unthrottle 0 7 1
0     1 run idle
100us 1 idle_enter 3
600us 1 idle_exit
end 1ms
"""


def nanoseconds(text):
    """The last duration in a text, which is the exact one of "1.23 ms (1,234,567 ns)"."""
    number, unit = re.findall(r"([\d,.]+) (ns|µs|ms|s)", text)[-1]
    return round(float(number.replace(",", "")) * {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}[unit])


def quote(text):
    return '"' + text.replace('"', '\\"') + '"'


class Reader:
    """Finds things as a reader does: by their names, and by where they are on the screen."""

    def box(self, selector, text=None, index=0):
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})]"
            f".filter(e => [null, e.textContent].includes({json.dumps(text)}))"
            f"[{index}].getBoundingClientRect().toJSON()")

    def click(self, selector, text=None):
        box = self.box(selector, text)
        middle = (box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        self.point(*middle)
        self.drag(middle, middle)

    def text(self, selector):
        words = self.evaluate(f"document.querySelector({json.dumps(selector)}).innerText")
        return " ".join(words.split())

    def texts(self, selector):
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(e => e.textContent)")

    def is_in_sight(self, selector, text=None, index=0):
        """Whether a click on its middle would reach it."""
        box = self.box(selector, text, index)
        return self.evaluate(
            f"Boolean(document.elementFromPoint({box['x'] + box['width'] / 2}, "
            f"{box['y'] + box['height'] / 2})?.closest({json.dumps(selector)}))")

    def fill(self, selector, text):
        self.evaluate(f"(e => (e.focus(), e.select()))(document.querySelector('{selector}'))")
        self.insert(text)

    def pick(self, selector, value):
        """Chooses from a list, whose pop-up a headless browser does not show."""
        self.evaluate(f"(e => (e.value = '{value}', ['input', 'change'].map(type => "
                      f"e.dispatchEvent(new Event(type)))))(document.querySelector('{selector}'))")
        self.pause(210)
        self.settle()

    def pause(self, milliseconds):
        """A timer runs after any that was set before it for less long, however busy the host."""
        self.evaluate(f"new Promise(done => setTimeout(done, {milliseconds}))")

    def back(self):
        self.evaluate("new Promise(done => (addEventListener('popstate', () => done()), "
                      "history.back()))")
        self.settle()

    def type(self, selector, text):
        self.fill(selector, text)
        self.press("Enter")
        self.evaluate("document.activeElement.blur()")

    def names(self):
        return self.texts(NAMES)

    def x(self, share):
        plot = self.box("#plot")
        return plot["x"] + share * (plot["width"] - SUMMARY_WIDTH)

    def spot(self, row, share, index=0):
        """In the row's lane, that far through the view, below any label."""
        name = self.box(NAMES, row, index)
        return self.x(share), name["y"] + name["height"] / 2 + 8

    def colour(self, row, share, index=0):
        return self.column(row, share, index)[-3]

    def column(self, row, share, index=0):
        """The colours of a lane's pixels, from the top down."""
        x, y = self.spot(row, share, index)
        lane = self.evaluate("(e => e.getBoundingClientRect().toJSON())"
                             f"(document.elementFromPoint(100, {y - 8}).closest('.name'))")
        image = self.screenshot()
        return [image.getpixel((int(x), y)) for y in range(int(lane["top"]), int(lane["bottom"]))]

    def key(self, meaning):
        css = self.evaluate(f"[...legend.querySelectorAll('span')].find(e => e.textContent == "
                            f"{json.dumps(meaning)}).firstChild.style.backgroundColor")
        return tuple(map(int, re.findall(r"\d+", css)))

    def hover(self, row, share, below=0, index=0):
        x, y = self.spot(row, share, index)
        self.point(x, y + below)
        return self.text("#tooltip")

    def choose(self, row, share):
        self.drag(self.spot(row, share), self.spot(row, share))
        return self.text("#selection")

    def fragment(self):
        self.pause(130)
        return self.evaluate("location.hash")

    def view(self):
        parameters = parse_qs(self.fragment()[1:])
        return float(parameters.get("from", [0])[0]), float(parameters.get("to", [1e6])[0])

    def labels(self, canvas="plot"):
        """What a frame writes on a canvas: text, left, right and middle."""
        return self.evaluate("""(canvas => new Promise(done => {
          const context = canvas.getContext('2d'), found = [];
          context.fillText = (text, x, y) => {
            found.push([text, x, x + context.measureText(text).width, y]);
            CanvasRenderingContext2D.prototype.fillText.call(context, text, x, y);
          };
          theme.click(), theme.click();
          requestAnimationFrame(() => (delete context.fillText, done(found)));
        }))""" + f"({canvas})")

    def says(self, text):
        return text in [label[0] for label in self.labels()]


class Viewer(Reader, Tab):
    pass
