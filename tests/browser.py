"""TensorBoard's pages, in Chromium."""

import contextlib
import re
import shutil
import urllib.parse

from playwright.sync_api import sync_playwright

_PROGRAMS = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]  # The lightest first.
CHROMIUM = next(filter(None, map(shutil.which, _PROGRAMS)), None)
_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu-compositing",
    "--disable-quic",
    "--disable-sync",
    "--enable-unsafe-swiftshader",  # The Mesh and Projector pages need WebGL.
    "--no-first-run",
]


class Pages:
    def __init__(self, page, url):
        self.page, self.url = page, url
        self.errors = []
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("response", lambda reply: reply.status >= 500 and self.errors.append(f"{reply.status} {reply.url}"))

    def open(self, name, ready):
        """`name` is what follows `#` in the address. Returns once the selector `ready` is visible."""
        self.page.goto("about:blank")
        self.switch(name, ready)

    def switch(self, name, ready):
        """As `open`, in a TensorBoard that has loaded, as when a user clicks on another page."""
        self.page.goto(f"{self.url}/#{name}")
        self.page.locator(f"{ready} >> visible=true").first.wait_for()

    def tab(self, **choices):
        """The NNabla tab's frame, once it has drawn. `choices` go into the address."""
        query = urllib.parse.urlencode({f"p.nnabla.{name}": value for name, value in choices.items()})
        self.page.goto("about:blank")
        self.page.goto(f"{self.url}/?{query}#nnabla")
        frame = self.page.frame_locator("iframe[src*=nnabla]")
        frame.locator("main, .error:not(:empty)").locator("visible=true").first.wait_for()
        return frame

    def graph(self, run, tag=None):
        if "#graphs" not in self.page.url:  # Loading the page takes seconds.
            self.open("graphs", "tf-graph-scene g.node")
        self.page.locator("tf-graph-controls").evaluate(
            """(controls, [run, tag]) => {
                controls._selectedRunIndex = controls.datasets.findIndex(each => each.name === run);
                const tags = controls.datasets[controls._selectedRunIndex].tags;
                controls._selectedTagIndex = tags.findIndex(each => each.tag === tag);
            }""",
            [run, tag],
        )
        self.page.wait_for_timeout(500)
        self._fit()

    def profile(self, run, tag, measure):
        self.graph(run, tag)
        for choice in ("Profile", measure):
            self.page.get_by_role("radio", name=choice).click()
            self._fit()

    def brightness(self, scope):
        box = self.page.locator(f'g.node[data-name="{scope}"] > .nodeshape .nodecolortarget').first
        return sum(map(int, re.findall(r"\d+", box.evaluate("box => box.style.fill"))))

    def expand(self, *scopes):
        for scope in scopes:
            self.page.locator("tf-graph").evaluate("(graph, name) => graph.fire('node-toggle-expand', {name})", scope)
            self.page.locator(f'tf-graph-scene g.node[data-name^="{scope}/"]').first.wait_for(state="attached")
        self._fit()

    def node_names(self):
        nodes = self.page.locator("tf-graph-scene g.node[data-name]")
        return set(nodes.evaluate_all("nodes => nodes.map(node => node.dataset.name)"))

    def edge_labels(self):
        return set(self.page.locator("tf-graph-scene g.edge textPath").all_text_contents())

    def _fit(self):
        board = self.page.locator("tf-graph-board").element_handle()
        self.page.wait_for_function("board => board.progress.value >= 100 || board.progress.error", arg=board)
        assert not board.evaluate("board => board.progress.error")
        self.page.wait_for_timeout(400)  # The layout is animated.
        self.page.locator("tf-graph").evaluate("graph => graph.fit()")
        self.page.wait_for_timeout(700)


@contextlib.contextmanager
def pages(board, width=1400, height=1000, scale=1):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS)
        try:
            page = browser.new_page(viewport={"width": width, "height": height}, device_scale_factor=scale)
            page.set_default_timeout(60_000)
            page.route(lambda url: url.startswith("http") and not url.startswith(board.url), lambda to: to.abort())
            yield Pages(page, board.url)
        finally:
            browser.close()
