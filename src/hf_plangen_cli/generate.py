"""`hf-plangen generate`."""

import enum
import itertools
import sys
from collections.abc import Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer
lazy from rich.console import Console
lazy from tqdm.auto import tqdm

lazy from hf_plangen.content import InputError
lazy from hf_plangen.corpora.files import SpooledRows
lazy from hf_plangen.corpora.journal import journal
lazy from hf_plangen.corpora.lines import get_extension
lazy from hf_plangen.corpora.outlines import split_phrases
lazy from hf_plangen.corpora.outputs import reserve_outputs, to_line, write_rows, write_text
lazy from hf_plangen.corpora.result_tables import TABLE_EXTENSIONS, write_result_table
lazy from hf_plangen.hub.versions import get_version
lazy from hf_plangen.pipelines.jobs import read_input
lazy from hf_plangen.pipelines.loading import AnyModel
lazy from hf_plangen.pipelines.plan_generation import PlanGenerationPipeline
lazy from hf_plangen.shipped import DEFAULT_CHECKPOINT, resolve_checkpoint
lazy from hf_plangen.views.page import Page
lazy from hf_plangen.views.terminal import SentenceTable

from .options import Format, Precision, check_output_extension, hide_progress_in_logs, pick_device


class Selection(enum.StrEnum):
    SENTENCE = enum.auto()
    WEIGHTED = enum.auto()
    GREEDY = enum.auto()
    RANDOM = enum.auto()


class Backend(enum.StrEnum):
    AUTO = "auto"
    LLAMA_CPP = "llama.cpp"
    TRANSFORMERS = "transformers"


def generate(
    context: typer.Context,
    file: Annotated[
        Path | None,
        typer.Argument(help="Inputs: JSON, a table, or a Markdown outline. - is standard input."),
    ] = None,
    title: Annotated[str | None, typer.Option(help="For --item or --phrase.")] = None,
    item: Annotated[
        list[str] | None, typer.Option(help='One sentence\'s phrases: "shop, customer". Repeat it.')
    ] = None,
    phrase: Annotated[list[str] | None, typer.Option(help="A phrase for the planner to place. Repeat it.")] = None,
    instruction: Annotated[str | None, typer.Option(help="Genre, tone and person, for inputs that give none.")] = None,
    attributes: Annotated[str | None, typer.Option(help='A table\'s columns to use as phrases: "colour,size".')] = None,
    title_column: Annotated[str | None, typer.Option(help="A table's column of titles, if it is not obvious.")] = None,
    file_format: Annotated[Format | None, typer.Option("--format", help="By default the extension tells it.")] = None,
    model: Annotated[
        str | None,
        typer.Option(help="A shipped checkpoint, a folder, a Hub id or any chat model. By default dyploc-instruct."),
    ] = None,
    realizer: Annotated[str | None, typer.Option(help="For a GGP model: another model to write its plans.")] = None,
    planner: Annotated[str | None, typer.Option(help="For any other: a GGP model to plan its phrases.")] = None,
    expand: Annotated[bool, typer.Option("--expand", help="Predict more concepts for each item first.")] = False,
    expander: Annotated[str | None, typer.Option(help="Another model for that. It implies --expand.")] = None,
    claim_generator: Annotated[str | None, typer.Option(help='Another model to draft each "claim": true.')] = None,
    prompted: Annotated[bool, typer.Option("--prompted", help="The baseline: ask a chat model once.")] = False,
    plan_only: Annotated[bool, typer.Option("--plan-only", help="Give the plan, and no text.")] = False,
    cover_all: Annotated[bool, typer.Option(help="Whether a plan must hold every phrase.")] = True,
    selection: Annotated[Selection, typer.Option(help="How items are chosen.")] = Selection.SENTENCE,
    order: Annotated[str | None, typer.Option(help='Item indices, with _ for the rest: "2,_,0".')] = None,
    reorder: Annotated[bool, typer.Option("--reorder", help="Let an outline of claims be reordered.")] = False,
    verify: Annotated[bool, typer.Option(help="Check each fact with the entailment model.")] = True,
    verifier: Annotated[str | None, typer.Option(help="Another NLI model for that.")] = None,
    retry: Annotated[bool, typer.Option(help="Replace a sentence that fails its check.")] = True,
    require_phrases: Annotated[bool, typer.Option("--require-phrases", help="Say every phrase, or fail.")] = False,
    ban: Annotated[list[str] | None, typer.Option(help='Words not to write: "very, in fact". Repeat it.')] = None,
    rewrite: Annotated[list[int] | None, typer.Option(help="For a result: the item to write again. Repeat it.")] = None,
    num_beams: Annotated[int | None, typer.Option(min=1, help="1 is greedy.")] = None,
    sample: Annotated[bool, typer.Option("--sample", help="Sample, and do not search.")] = False,
    num_return_sequences: Annotated[int, typer.Option("--num-return-sequences", "-n", min=1)] = 1,
    max_new_tokens: Annotated[int | None, typer.Option(min=1, help="Cut each text after this many tokens.")] = None,
    allow_figures: Annotated[bool | None, typer.Option(help="Let it write figures that the input lacks.")] = None,
    seed: int = 0,
    batch_size: Annotated[int | None, typer.Option(min=1)] = None,
    device: Annotated[str | None, typer.Option(help="Such as cpu or cuda:0. By default a GPU, if any.")] = None,
    backend: Annotated[Backend, typer.Option(help="The engine that decodes.")] = Backend.AUTO,
    precision: Annotated[Precision | None, typer.Option(help="int8 is the fastest, on an x86 CPU.")] = None,
    plan_scores: Annotated[bool, typer.Option("--plan-scores", help="Add each token's weights.")] = False,
    graph_attention: Annotated[bool, typer.Option("--graph-attention", help="Add the planner's attention.")] = False,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="JSON Lines, .csv or .xlsx; resumable.")] = None,
    html: Annotated[Path | None, typer.Option(help="Also write the results to this page.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace those files.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one result a line.")] = False,
) -> None:
    """Write a text for each input, and show each sentence beside its item."""
    _check_source(file, title, item, phrase)
    check_output_extension(html)
    check_output_extension(output, allows_tables=True)
    context.with_resource(reserve_outputs(output, html, overwrite=overwrite))
    rows: Any = _typed_rows(title, item, phrase)
    if file is not None:
        rows = SpooledRows(file, attributes, title_column, file_format and file_format.value)
    pinned = None if order is None else _parse_order(order)
    for where, row in rows:  # before the model loads
        read_input(row, where, pinned, selection.value, cover_all, instruction, bool(rewrite))
    device = pick_device(device)
    hide_progress_in_logs()
    loaded = AnyModel.from_pretrained(resolve_checkpoint(model or None))
    write = PlanGenerationPipeline(
        loaded,
        realizer=realizer,
        planner=planner,
        expander=expander,
        claim_generator=claim_generator,
        prompt=prompted,
        verifier=verifier,
        backend=backend.value,
        # These decide which engine is loaded.
        plan_only=plan_only,
        selection=selection.value,
        **({} if num_beams is None else {"num_beams": num_beams}),
        device=device,
        batch_size=batch_size,
        precision=precision and precision.value,
    )
    mode: dict[str, Any] = {"order": pinned, "selection": selection.value, "plan_only": plan_only}
    mode |= {"rewrite": rewrite or None, "return_graph_attention": graph_attention}
    mode |= {"instruction": instruction, "reorder": reorder, "verify": verify, "backend": backend.value}
    mode |= {"require_phrases": True} if require_phrases else {}
    mode |= {} if cover_all else {"cover_all": False}
    for where, row in rows:  # what only the checkpoint can tell, before any writing
        write.preprocess(row, where, **mode)
    optional: dict[str, Any] = {"num_beams": num_beams, "max_new_tokens": max_new_tokens, "do_sample": sample or None}
    optional["allow_figures"] = allow_figures
    optional["banned_words"] = [word for words in ban or () for word in split_phrases(words)] or None
    table = SentenceTable(Console())
    # Streaming takes one outline at a time, which is worth it only if someone is watching.
    is_watched = output is None and (len(rows) == 1 or sys.stdout.isatty())
    if is_watched and not as_json and selection is Selection.SENTENCE and num_return_sequences == 1 and not plan_only:
        optional["on_sentence"] = table.update
    options = mode | {name: value for name, value in optional.items() if value is not None}
    options |= {"num_return_sequences": num_return_sequences, "seed": seed, "return_plan_scores": plan_scores}
    options["retry"] = retry
    options["expand"] = expand or expander is not None
    models = [*map(get_version, (model or DEFAULT_CHECKPOINT, realizer, planner, expander, claim_generator, verifier))]
    identity = itertools.chain(
        [version("hf_plangen"), options, models, prompted, batch_size, precision], (row for _, row in rows)
    )
    for_page: list[Any] = []
    with journal(output, identity) as step:

        def do(part: Any) -> list[Any]:
            return list(write((row for _, row in part), places=[where for where, _ in part], **options))

        def results() -> Iterator[Any]:
            parts = itertools.batched(rows, 1 if is_watched else write.batch_size_for(options), strict=False)
            outputs = (own for part in parts for own in step(partial(do, part)))
            for own in tqdm(outputs, total=len(rows), unit="outline", disable=is_watched or None):
                for_page.extend(own if html else ())
                yield from own

        if output is not None and get_extension(output) in TABLE_EXTENSIONS:
            cells = rows.iter_cells() if file is not None else [{"title": title}]
            cells_by_result = (row_cells for row_cells in cells for _ in range(num_return_sequences))
            columns = rows.columns if file is not None else ["title"]
            write_result_table(zip(cells_by_result, results(), strict=True), columns, output)
        elif output is not None:
            write_rows(results(), output)
        for result in results() if output is None else ():
            if as_json:
                print(to_line(result), end="", flush=True)
            else:
                table.finish(result)
    if html is not None:
        write_text([Page(for_page).html], html)


def _check_source(file: Path | None, title: str | None, items: list[str] | None, phrases: list[str] | None) -> None:
    given = sum(map(bool, (file, items, phrases)))
    if given != 1 or (file and title is not None):
        found = "more than one" if given else "none"
        raise InputError(
            f'expected a file, --item or --phrase, found {found}. Try: hf-plangen generate --item "car, ban, city"'
        )


def _typed_rows(title: str | None, items: list[str] | None, phrases: list[str] | None) -> list[tuple[str, Any]]:
    if phrases:
        return [("--phrase", {"title": title, "phrases": phrases})]
    return [("--item", {"title": title, "items": [*map(split_phrases, items or ())]})]


def _parse_order(order: str) -> list[int | None]:
    try:
        return [None if part.strip() == "_" else int(part) for part in order.split(",")]
    except ValueError:
        raise InputError(f'--order: expected indices and _, found {order!r}. Write it as "2,_,0".') from None
