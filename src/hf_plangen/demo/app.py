"""The demo's page. Each visitor's draft lives in gradio's session state, and no text is written to disk."""

import html
import json
import queue
from base64 import b64encode
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import gradio as gr

from ..corpora.outlines import split_phrases
from ..result import Result
from ..views.marks import describe
from ..views.page import Page
from .draft import Call, Draft, first_call

_VARIANTS = 3
_OUTLINE = """# Homework should be abolished

- child, sleep, stress
- evening, family, dinner
- Not every parent can help.
- teacher, marking, lesson
"""
_KEYWORDS = "# Leek soup\n\nleeks, butter, potatoes, cream\n"
_STYLE = """
.gradio-container { max-width: 1240px !important; margin: auto; }
.step { align-items: center; }
.step .form { border: 0; background: none; box-shadow: none; }
#downloads a { margin-right: 1em; }
"""


def build(write: Any) -> gr.Blocks:
    # The pipeline is shared, so its calls take turns.
    worker = ThreadPoolExecutor(1)

    def stream(call: Call, require_phrases: bool, banned: str) -> Iterator[list[Result]]:
        """The text so far after each sentence, and then the finished results."""
        row, options = call
        options |= {"require_phrases": require_phrases, "banned_words": split_phrases(banned)}
        news: queue.SimpleQueue[Result | None] = queue.SimpleQueue()
        if options.keys().isdisjoint({"num_return_sequences", "rewrite"}) or len(options.get("rewrite", ())) > 1:
            options["on_sentence"] = news.put
        future = worker.submit(write, row, **options)
        future.add_done_callback(lambda _: news.put(None))
        yield from ([result] for result in iter(news.get, None))
        yield future.result()

    with gr.Blocks(title="hf_plangen", analytics_enabled=False) as page:
        draft, variants = gr.State(None), gr.State([])
        gr.Markdown("# hf_plangen\nUnordered content in, planned text out, each sentence traced to its content.")
        with gr.Row():
            with gr.Column(scale=1, min_width=300):
                outline = gr.Textbox(
                    _KEYWORDS if write.plans_first else _OUTLINE,
                    label="Outline",
                    info="A heading, then a bullet for each sentence. Or one line of loose keywords.",
                    lines=8,
                )
                rules = [gr.Checkbox(True, label="Say every phrase"), gr.Textbox(label="Banned words", max_lines=1)]
                start = gr.Button("Write", variant="primary")
            with gr.Column(scale=3):
                view, downloads = gr.HTML(elem_id="view"), gr.HTML(elem_id="downloads")

        def on(event: Any, call_of: Callable[..., Call], *inputs: Any, is_new: bool = False) -> None:
            def handle(old: Draft, require_phrases: bool, banned: str, *values: Any) -> Iterator[dict[Any, Any]]:
                try:
                    for results in stream(call_of(old, *values), require_phrases, banned):
                        yield {view: Page(results)._repr_html_()} if len(results) == 1 else {variants: results}
                except ValueError as error:
                    yield show(old) if old else {view: ""}
                    raise gr.Error(html.escape(str(error)), print_exception=False) from None
                if len(results) == 1:
                    yield show(Draft(results[0]) if is_new else old.followed_by(results[0]))

            outputs = [draft, variants, view, downloads]
            event(handle, [draft, *rules, *inputs], outputs, api_visibility="private", concurrency_id="model")

        def show(new: Draft) -> dict[Any, Any]:
            return {draft: new, variants: [], view: Page([new.result])._repr_html_(), downloads: _links(new.result)}

        on(start.click, lambda _, text: first_call(text), outline, is_new=True)

        @gr.render(draft, triggers=[draft.change])
        def steps(now: Draft | None) -> None:
            if now is None:
                return
            gr.Markdown("### Plan\nEdit a sentence and press Enter to keep your wording.")
            for item, text in now.texts.items():
                with gr.Row(elem_classes="step", elem_id=f"step-{item}"):
                    label = f"{item}: {describe(now.result['items'][item])}"
                    box = gr.Textbox(text, label=label, interactive=True, max_lines=6, scale=12, min_width=320)
                    lock = gr.Checkbox(item in now.locked, label="Lock", scale=0, min_width=90, container=False)
                    small = partial(gr.Button, size="sm", scale=0)
                    on(small("Up", min_width=52).click, partial(Draft.move, item=item, step=-1))
                    on(small("Down", min_width=60).click, partial(Draft.move, item=item, step=1))
                    again = small("Rewrite", min_width=76, interactive=item not in now.locked)
                on(again.click, partial(Draft.rewrite, items=[item]))
                on(box.submit, lambda old, typed, item=item: old.edit(item, typed), box)
                lock.input(lambda old, is_on, item=item: old.with_lock(item, is_on), [draft, lock], draft)
            with gr.Row():
                on(gr.Button("Rewrite all that is not locked").click, Draft.rewrite)
                on(gr.Button("Compare other plans").click, partial(Draft.variants, count=_VARIANTS))

        @gr.render(variants, triggers=[variants.change])
        def choices(results: list[Result]) -> None:
            for number, result in enumerate(results, 1):
                gr.HTML(Page([{**result, "title": f"Plan {number}"}])._repr_html_(), elem_classes="variant")
                use = gr.Button(f"Use plan {number}", size="sm")
                use.click(
                    lambda old, own=result: show(old.with_variant(own)), draft, [draft, variants, view, downloads]
                )

    return page


def _links(result: Result) -> str:
    """Each link holds its file, so that the server keeps none for another visitor to fetch."""
    files = {
        "txt": result["generated_text"],
        "json": json.dumps(result, ensure_ascii=False),
        "html": Page([result]).html,
    }
    link = '<a download="text.{}" href="data:application/octet-stream;base64,{}">{}</a>'
    return "Download: " + "".join(
        link.format(kind, b64encode(text.encode()).decode(), kind) for kind, text in files.items()
    )


def launch(write: Any, host: str = "127.0.0.1", port: int | None = None, **options: Any) -> gr.Blocks:
    """Serve the page. The arguments come before gradio's environment variables, so those cannot open it to others."""
    page = build(write)
    theme = gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"])  # the stock fonts are fetched
    page.launch(
        server_name=host,
        server_port=port,
        share=False,
        theme=theme,
        css=_STYLE,
        footer_links=[],
        ssr_mode=False,
        **options,
    )
    return page
