"""`hf-plangen prepare`."""

import enum
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

lazy from hf_plangen.content import InputError
lazy from hf_plangen.corpora.attribute_tables import AttributeColumns
lazy from hf_plangen.corpora.journal import journal
lazy from hf_plangen.corpora.outlines import split_phrases
lazy from hf_plangen.corpora.outputs import reserve_outputs, to_line, write_rows
lazy from hf_plangen.corpora.readers import read_corpus, read_hub_dataset
lazy from hf_plangen.extraction.corpus import ItemOptions, prepare_items, prepare_plans
lazy from hf_plangen.extraction.statistics import corpus_statistics
lazy from hf_plangen.hub.versions import get_version

from .options import check_output_extension, hide_progress_in_logs, in_panel, pick_device

_reading, _dyploc = partial(in_panel, "Other sources"), partial(in_panel, "For DYPLOC")


class Method(enum.StrEnum):
    DYPLOC = enum.auto()
    GGP = enum.auto()


class CorpusFormat(enum.StrEnum):
    JSON = enum.auto()
    CSV = enum.auto()
    TSV = enum.auto()
    XLSX = enum.auto()
    PARQUET = enum.auto()
    MARKDOWN = enum.auto()
    ATG = enum.auto()
    NYT = enum.auto()
    RECIPES = enum.auto()


def prepare(
    context: typer.Context,
    files: Annotated[
        list[Path] | None,
        typer.Argument(help="Rows with a text, and perhaps phrases, a title and an id. Or a folder of texts."),
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="By default, standard output.")] = None,
    method: Annotated[Method | None, typer.Option(help="By default ggp if a row has phrases, else dyploc.")] = None,
    max_words: Annotated[int | None, typer.Option(min=1, help="Cut each text at a sentence's end.")] = None,
    num_proc: Annotated[int, typer.Option(min=1, help="Processes to use.")] = 1,
    spacy_model: Annotated[str, typer.Option(help="An English spaCy pipeline.")] = "en_core_web_sm",
    stats: Annotated[bool, typer.Option("--stats", help="Print the corpus's statistics, and not its rows.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the output file.")] = False,
    file_format: Annotated[CorpusFormat | None, _reading("By default the extension tells it.", "--format")] = None,
    dataset: Annotated[str | None, _reading("A Hub dataset, in place of files.")] = None,
    dataset_config: Annotated[str | None, _reading("Its configuration.")] = None,
    split: Annotated[str, _reading("Its split, such as train[:1000].")] = "train",
    text_column: Annotated[str | None, _reading("What the rows call their text.")] = None,
    title_column: Annotated[str | None, _reading("What they call their title.")] = None,
    phrases_column: Annotated[str | None, _reading("What they call their phrases.")] = None,
    attributes: Annotated[str | None, _reading('Columns to use as phrases: "colour,size".')] = None,
    id_column: Annotated[str | None, _reading("What they call their id.")] = None,
    entity_links: Annotated[Path | None, _dyploc("CrossWikis' dictionary, or a table of mention and entity.")] = None,
    conceptnet: Annotated[Path | None, _dyploc("ConceptNet's assertions. Only its words are concepts.")] = None,
    split_concepts: Annotated[bool, _dyploc("Split given items into core and expanded.", "--split-concepts")] = False,
    claims: Annotated[bool, _dyploc("Whether to mark the items that are claims.")] = True,
    draft_claims: Annotated[bool, _dyploc("Draft a claim for each marked item.", "--draft-claims")] = False,
    expand: Annotated[bool, _dyploc("Replace expanded concepts with predicted ones.", "--expand")] = False,
    claim_detector: Annotated[str | None, _dyploc("A folder or a Hub id, in place of the shipped one.")] = None,
    claim_generator: Annotated[str | None, _dyploc("Likewise. It implies --draft-claims.")] = None,
    expander: Annotated[str | None, _dyploc("Likewise. It implies --expand.")] = None,
    seed: Annotated[int, _dyploc("For drafted claims.")] = 0,
    device: Annotated[str | None, _dyploc("For those three models. By default a GPU, if any.")] = None,
) -> None:
    """Make raw texts ready for training and scoring: content items for DYPLOC, or gold plans for GGP."""
    if bool(files) == (dataset is not None):
        raise InputError(f"expected files or --dataset, found {'both' if files else 'neither'}. Give one.")
    check_output_extension(output)
    context.with_resource(reserve_outputs(output, overwrite=overwrite))
    hide_progress_in_logs()
    named = {"text": text_column, "title": title_column, "phrases": phrases_column, "id": id_column}
    columns = {key: name for key, name in named.items() if name is not None}
    source = (
        read_corpus(files or (), columns, file_format and file_format.value)
        if dataset is None
        else read_hub_dataset(dataset, dataset_config, split, columns, file_format and file_format.value)
    )
    rows = list(source)
    if attributes is not None:
        header = list(dict.fromkeys(key for _, row in rows for key in row))
        table = AttributeColumns.from_header(header, split_phrases(attributes), None)
        rows = [(where, row | {"phrases": table.build_input(row, where)["phrases"]}) for where, row in rows]
    shared: dict[str, Any] = {"max_words": max_words, "num_proc": num_proc, "spacy_model": spacy_model}
    options = ItemOptions(
        entity_links=entity_links,
        conceptnet=conceptnet,
        split_concepts=split_concepts,
        claim_detector=(claim_detector or "claim-detector") if claims else None,
        claim_generator=claim_generator or ("claim-generator" if draft_claims else None),
        expander=expander or ("concept-expander" if expand else None),
    )
    for_ggp = method is Method.GGP or (method is None and any(row.get("phrases") for _, row in rows))
    if for_ggp and options not in (ItemOptions(), ItemOptions(claim_detector=None)):
        raise InputError("expected options for GGP, found one for DYPLOC. Remove it, or pass --method dyploc.")
    sources = [get_version(value) for value in vars(options).values() if not isinstance(value, bool)]
    with journal(output, [for_ggp, max_words, spacy_model, seed, options, sources, *(row for _, row in rows)]) as step:
        if for_ggp:
            prepared = prepare_plans(rows, step=step, **shared)
        else:
            prepared = prepare_items(rows, options, seed=seed, device=pick_device(device), step=step, **shared)
        if output is not None:
            write_rows(prepared, output)
    if output is None and not stats:
        sys.stdout.writelines(map(to_line, prepared))
    if stats:
        print("| statistic | value |\n| --- | --- |")
        sys.stdout.writelines(f"| {name} | {value} |\n" for name, value in corpus_statistics(prepared).items())
