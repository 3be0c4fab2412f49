"""Both backends give the same guarantees."""

import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from samples import INSTRUCT_ROWS
from transformers import TextIteratorStreamer, pipeline

from hf_plangen import InputError
from hf_plangen.backends.llama_cpp_engine import LlamaCppEngine

ROW = INSTRUCT_ROWS[0] | {"order": [0, 1, 2]}
CHANGED_FACT, MISSING_KEYWORD = INSTRUCT_ROWS[3:]


@pytest.fixture(scope="module")
def instruct_pipeline(instruct_checkpoint):
    return pipeline("plan-generation", model=instruct_checkpoint, device="cpu", verify=False)


@pytest.fixture(params=["llama.cpp", "transformers"])
def generate(request, instruct_pipeline):
    return lambda row, **options: instruct_pipeline(row, backend=request.param, **options)


def list_statuses(result):
    return [sentence["status"] for sentence in result["sentences"]]


def test_backend_writes_the_memorized_text(generate):
    (result,) = generate(ROW, return_plan_scores=True)
    assert result["generated_text"] == ROW["text"]
    assert result["instruction"] == "notice"
    assert not any(sentence["missing"] or sentence["invented"] for sentence in result["sentences"])
    assert "".join(result["tokens"]).strip() == ROW["text"]
    assert (result["plan_scores"][0], result["plan_scores"][-1]) == ([1, 0, 0], [0, 0, 1])


def test_changed_fact_is_replaced_or_marked(generate):
    (result,) = generate(CHANGED_FACT)
    assert "9" not in result["generated_text"] and "5 min" in result["generated_text"]


def test_retry_false_marks_a_missing_keyword_and_retry_adds_it(generate):
    (kept,) = generate(MISSING_KEYWORD, retry=False)
    assert (kept["generated_text"], list_statuses(kept)) == ("A park is good.", ["failed"])
    (result,) = generate(MISSING_KEYWORD)
    assert result["sentences"][0]["missing"] == [] and "cit" in result["generated_text"].lower()


def test_banned_word_is_never_written(generate):
    assert "needs" not in generate(INSTRUCT_ROWS[2], banned_words=["need"])[0]["generated_text"]
    with pytest.raises(InputError, match="expected no banned word"):
        generate(INSTRUCT_ROWS[2], banned_words=["cars"])


def test_kept_text_is_checked_and_never_replaced(generate):
    items = [{"claim": "fare 3", "text": "The fare is 4."}, {"text": "Über alles."}]
    (result,) = generate({"items": items})
    assert result["generated_text"] == "The fare is 4. Über alles."
    assert list_statuses(result) == ["failed", "unchecked"]


def test_max_new_tokens_ends_the_text(generate):
    (result,) = generate(ROW, max_new_tokens=4)
    assert ROW["text"].startswith(result["generated_text"])
    assert (list_statuses(result), result["unused_items"]) == (["failed"], [1, 2])
    with pytest.raises(InputError, match="expected a sentence that says"):
        generate(ROW, max_new_tokens=4, require_phrases=True)


def test_sentences_are_streamed_after_their_check(generate, instruct_pipeline):
    partial_results = []
    streamer = TextIteratorStreamer(instruct_pipeline.processor.tokenizer, skip_special_tokens=True)
    (result,) = generate(CHANGED_FACT, on_sentence=partial_results.append, streamer=streamer)
    assert "".join(streamer).strip() == result["generated_text"]
    assert partial_results == [result]


def test_results_do_not_depend_on_the_batch_or_the_call_before(generate):
    rows = [CHANGED_FACT, ROW, MISSING_KEYWORD]
    assert generate(rows) == [generate(row) for row in rows[::-1]][::-1]


def test_paragraphs_are_separated(generate):
    (result,) = generate(ROW | {"paragraphs": [[0], [1, 2]]})
    assert [sentence["paragraph"] for sentence in result["sentences"]] == [0, 1, 1]


def test_llama_cpp_gives_serial_results_from_threads(instruct_pipeline):
    rows = [CHANGED_FACT, ROW, MISSING_KEYWORD] * 2
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(instruct_pipeline, rows)) == instruct_pipeline(rows)


def test_auto_uses_llama_cpp_unless_an_option_needs_transformers(instruct_pipeline, monkeypatch):
    calls = []
    complete = LlamaCppEngine.complete
    monkeypatch.setattr(LlamaCppEngine, "complete", lambda *args: calls.append(args) or complete(*args))
    instruct_pipeline(ROW, num_beams=2)
    instruct_pipeline(INSTRUCT_ROWS[0], selection="weighted", max_new_tokens=5)
    assert not calls
    instruct_pipeline(ROW)
    assert calls
    with pytest.raises(InputError, match="found the option num_beams=2"):
        instruct_pipeline(ROW, num_beams=2, backend="llama.cpp")
    with pytest.raises(InputError, match="backend: expected one of auto"):
        instruct_pipeline(ROW, backend="onnx")


def test_free_order_requires_a_planner(instruct_pipeline, instruct_checkpoint):
    with pytest.raises(InputError, match="expected a complete order or a planner"):
        instruct_pipeline(INSTRUCT_ROWS[0])
    planned = pipeline("plan-generation", model=instruct_checkpoint, device="cpu", planner="ggp-general")
    items = [["dawn", "wake"], ["noon", "lunch"], ["night", "sleep"], ["dusk", "walk"]]
    results = planned({"title": "A day", "items": items}, plan_only=True, num_return_sequences=3, order=[None, 3])
    assert len({tuple(result["order"]) for result in results}) == 3
    assert all(result["order"][-1] == 3 for result in results)
    (reversed_result,) = planned({"title": "A day", "items": items[::-1]}, plan_only=True, order=[None, 0])
    assert reversed_result["plan"] == results[0]["plan"]
    (long_result,) = planned({"items": [[f"point {index}"] for index in range(530)]}, plan_only=True)
    assert sorted(long_result["order"]) == list(range(530))


def test_engine_saves_and_restores_its_static_prefix(instruct_pipeline):
    path = instruct_pipeline.writer._llama_cpp.load_engine().path
    prefix_ids = list(range(10, 110))
    completions = [LlamaCppEngine(path, 256, prefix_ids).complete([*prefix_ids, 5], 8) for _ in range(2)]
    (cache_path,) = path.parent.glob(f"{path.stem}.*.prefix")
    cache_path.write_bytes(b"truncated")
    completions.append(LlamaCppEngine(path, 256, prefix_ids).complete([*prefix_ids, 5], 8))
    assert completions[0] == completions[1] == completions[2]
    assert cache_path.stat().st_size > 1000


def test_engines_loopback_port_refuses_a_request_without_its_key(instruct_pipeline):
    address = instruct_pipeline.writer._llama_cpp.load_engine()._server.listening_address
    assert address.startswith("http://127.0.0.1:")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError, match="401"):
        opener.open(f"{address}/completion", b'{"prompt": [1]}')


def test_saved_option_that_llama_cpp_lacks_is_not_ignored(instruct_pipeline, monkeypatch):
    monkeypatch.setattr(instruct_pipeline.model.generation_config, "repetition_penalty", 1.3)
    with pytest.raises(InputError, match="found the option repetition_penalty"):
        instruct_pipeline(ROW, backend="llama.cpp")
