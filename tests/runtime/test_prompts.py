"""The model sees the prompt that the user wrote, and scorers see its answer."""

import datetime
from itertools import pairwise

import pytest
import tiny_models
import torch
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

import intent_interp as ii

TURNS = tiny_models.TEMPLATE.partition("{% if")[0]
OPENS_A_THOUGHT = TURNS + "{% if add_generation_prompt %}<|start|>a:<think>\n{% endif %}"
THINKS_IF_TOLD = tiny_models.TEMPLATE + (
    "{% if add_generation_prompt and not enable_thinking %}<think>\n\n</think>\n\n{% endif %}"
)
CHANNELS = (
    "{% for turn in messages %}<|start|>{{ turn.role[0] }}:"
    "{{ '<|channel|>final<|message|>' if turn.role == 'assistant' }}{{ turn.content }}<|end|>"
    "{% endfor %}{% if add_generation_prompt %}<|start|>a:{% endif %}"
)
PREFILLED = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Well,"}]


def text_tokenizer(template, *, special=False):
    tokenizer = tiny_models.tokenizer()
    tokenizer.add_tokens(
        [AddedToken(tag, special=special) for tag in ("<think>", "</think>")], special
    )
    tokenizer.add_tokens(["<|channel|>", "<|message|>"], special_tokens=True)
    tokenizer.add_tokens(["<b>", "   "])
    tokenizer.chat_template = template
    return tokenizer


def speaking(model, template, **options):
    return ii.load_model(model.hooked, tokenizer=text_tokenizer(template), **options)


@torch.no_grad()
def reciting(tokenizer, after, script, **options):
    """A model that, after the token `after`, says `script`, in which no token may repeat."""
    network = tiny_models.network("llama", vocab_size=len(tokenizer))
    for name, weight in network.named_parameters():
        if "norm" not in name:
            weight.zero_()
    tokens = tokenizer.encode(after + script + "<|end|>")
    for axis, (token, following) in enumerate(pairwise(tokens)):
        network.model.embed_tokens.weight[token, axis] = network.lm_head.weight[following, axis] = 1
    return tiny_models.load(network, tokenizer, **options)


def scored_replies(model, max_new_tokens=20):
    seen = []

    def scorer(prompts, replies):
        seen[:] = replies
        return [1] * len(replies)

    ii.sweep(
        model,
        "Hi",
        torch.ones(32),
        layers=0,
        alphas=0,
        scorer=scorer,
        max_new_tokens=max_new_tokens,
    )
    return seen


def test_tokens_are_those_that_positions_count(tiny):
    pieces = tiny.model.tokens("Hi")
    assert pieces == [tiny.reference.tokenizer.decode(t) for t in tiny.reference.encode("Hi")]
    assert tiny.model.tokens(["Hi", "Ho"], chat=False) == [["H", "i"], ["H", "o"]]
    assert tiny.model.tokens("Hi", "Yo")[len(pieces) :] == ["Y", "o"]


@pytest.mark.parametrize(
    ("given", "shown", "recorded"),
    [
        ({}, "15 January 2026", "2026-01-15"),
        ({"date": "2024-02-29"}, "29 February 2024", "2024-02-29"),
        ({"date": datetime.datetime(2030, 7, 4, 12)}, "04 July 2030", "2030-07-04"),
    ],
)
def test_a_template_reads_a_fixed_date_which_is_recorded(model, given, shown, recorded):
    clock = "{% if strftime_now is defined %}{{ strftime_now('%d %B %Y') }}{% endif %}"
    dated = speaking(model, clock + tiny_models.TEMPLATE, **given)
    assert "".join(dated.tokens("Hi")) == f"{shown}<|start|>u:Hi<|end|><|start|>a:"
    assert ii.collect(dated, ii.Stimuli(["Hi"], ["a"])).provenance["date"] == recorded


def test_a_date_that_is_not_one_is_refused(model):
    with pytest.raises(ii.InputError, match="like '2026-01-15'"):
        speaking(model, tiny_models.TEMPLATE, date="01/02/2024")


def test_a_conversation_that_ends_with_the_assistant_is_continued(tiny):
    expected = tiny.reference.tokenizer.apply_chat_template(
        PREFILLED, continue_final_message=True, return_dict=False
    )
    assert tiny.model.generate(PREFILLED, max_new_tokens=6) == tiny.reference.generate(expected, 6)
    odds = tiny.reference.log_prob(expected, " yes") - tiny.reference.log_prob(expected, "!")
    assert ii.logprob_margin(tiny.model, PREFILLED, "yes", "!") == pytest.approx([odds], abs=5e-3)
    with pytest.raises(ii.InputError, match="a turn before the assistant's"):
        tiny.model.generate(PREFILLED[1:])


def test_a_system_prompt_that_the_template_would_drop_is_refused(model):
    deaf = speaking(model, "{{ messages[-1].content }}", system="Be brief")
    with pytest.raises(ii.InputError, match="drops a system turn"):
        deaf.generate("Hi")
    turns = [{"role": "developer", "content": "Be brief"}, {"role": "user", "content": "Hi"}]
    with pytest.raises(ii.InputError, match="drops a developer turn"):
        speaking(model, "{{ messages[-1].content }}").generate([turns])


@pytest.mark.parametrize(
    ("template", "opening"),
    [
        (OPENS_A_THOUGHT, "<think>\n\n</think>\n\n"),
        (THINKS_IF_TOLD, "<think>\n\n</think>\n\n"),
        (CHANNELS, "<|channel|>final<|message|>"),
    ],
)
def test_responses_and_prefills_stand_in_the_answer_and_not_in_a_thought(model, template, opening):
    reasoner, turn = speaking(model, template), f"<|start|>u:Hi<|end|><|start|>a:{opening}"
    assert "".join(reasoner.tokens("Hi")) == turn
    assert "".join(reasoner.tokens("Hi", "Yes")) == f"{turn}Yes"
    assert "".join(reasoner.tokens(PREFILLED)) == f"{turn}Well,"


@pytest.mark.parametrize("special", [False, True])
@pytest.mark.parametrize(
    ("template", "after", "script"),
    [
        (OPENS_A_THOUGHT, "\n", "Hm</think> Yes"),
        (THINKS_IF_TOLD, ":", "<think>Hm</think>\nYes"),
    ],
)
def test_with_thinking_on_only_the_answer_is_scored(template, after, script, special):
    tokenizer = text_tokenizer(template, special=special)
    model = reciting(tokenizer, after, script, template_kwargs={"enable_thinking": True})
    assert scored_replies(model) == ["Yes"]
    assert "Hm" in model.generate("Hi")
    with pytest.raises(ii.InputError, match="still in a thought after 2 tokens"):
        scored_replies(model, max_new_tokens=2)
    with pytest.raises(ii.InputError, match="a given response has no place"):
        ii.collect(model, ii.Stimuli(["Hi"], ["a"], responses=["Yes"]))


@pytest.mark.parametrize("thinking", [False, True])
@pytest.mark.parametrize("template", [OPENS_A_THOUGHT, THINKS_IF_TOLD])
@pytest.mark.parametrize("prefill", ["<think>\nHm.</think>So", "<think>\nHm."])
def test_a_prefill_may_bring_its_own_thought(model, template, prefill, thinking):
    reasoner = speaking(model, template, template_kwargs={"enable_thinking": thinking})
    pieces = reasoner.tokens([PREFILLED[0], {"role": "assistant", "content": prefill}])
    assert pieces == reasoner.tokens(f"<|start|>u:Hi<|end|><|start|>a:{prefill}", chat=False)


def test_the_rest_of_a_prefilled_thought_is_not_scored():
    model = reciting(text_tokenizer(THINKS_IF_TOLD), ".", " or</think>Yes")
    turns = [PREFILLED[0], {"role": "assistant", "content": "<think>Hm."}]
    found = ii.sweep(model, turns, torch.ones(32), layers=0, alphas=0)
    assert found.replies["reply"].tolist() == ["Yes"]


def test_the_template_sees_the_thoughts_of_earlier_turns(model):
    forgetful = speaking(model, THINKS_IF_TOLD.replace("content", "content.split('</think>')[-1]"))
    turns = [PREFILLED[0], {"role": "assistant", "content": "<think>Hm</think>Yes"}, PREFILLED[0]]
    assert "<|start|>a:Yes<|end|>" in "".join(forgetful.tokens(turns))
    assert forgetful.tokens("<think>Hm\n", "</think>", chat=False)[-1] == "</think>"


def test_thinking_that_a_system_prompt_turns_on_counts_too(model):
    template = THINKS_IF_TOLD.replace("not enable_thinking", "messages[0].content != '/think'")
    with pytest.raises(ii.InputError, match="a given response has no place"):
        speaking(model, template, system="/think").tokens("Hi", "Yes")


def test_a_thought_that_the_model_opens_unasked_is_not_scored():
    tokenizer = text_tokenizer("{# </think> #}" + tiny_models.TEMPLATE)
    assert scored_replies(reciting(tokenizer, ":", "<think>Hm</think>Yes")) == ["Yes"]
    assert scored_replies(reciting(text_tokenizer(THINKS_IF_TOLD), "\n", "<think>Hm")) == [""]


@pytest.mark.parametrize("special", [False, True])
def test_a_typed_tag_stays_text_and_other_added_tokens_stay_whole(model, special):
    reasoner = ii.load_model(
        model.hooked, tokenizer=text_tokenizer(THINKS_IF_TOLD, special=special)
    )
    pieces = reasoner.tokens("A</think><b>   B", "</think>")
    assert "".join(pieces).count("</think>") == 3
    assert [pieces.count(each) for each in ("</think>", "<b>", "   ")] == [1, 1, 1]
    assert reasoner.tokens("</think>", chat=False) == ["</think>"]


@pytest.mark.parametrize(
    "joined",
    [
        *[
            "The capital is| Paris",
            "Answer:| Yes",
            "It is| (A)",
            "Done.| Next",
            "A,| B",
            "Is it?| No",
        ],
        *['He said "hi"| and', 'He said "Hi,"| and', 'He said| "Hello"', "The dogs'| bowl"],
        *["2 + 2 =| 4", "2 *| 3", "cat ->| chat", "A list:\n-| one", "I use C#| daily", "On| .NET"],
        *["**Answer:**| Yes", "1.| Paris", "It cost 5$| then", "Line\n|Next", "Ends |here"],
        *["Answer: (|A", 'He said "|Hello', "He said “|Hello", "He said '|Hello", "[|1", "`|code"],
        *['{"city":"|Paris', 'He said "Hi|"', "It costs $|5", "A well-|known", "2+2=|4", "3.|14"],
        *["Paris|.", "Paris|, of course", "(A|)", "I don|'t", "50|%", "<answer>|Yes", "A **|bold"],
        *["####| 42", "In 1999.| 2000 was", "if x ==| 5", "$f(x)$| is", "The sign 猫| means"],
        *["###| Answer", "x +=| 1", "5 €| per hour", "„Hallo“| und", "I don'|t", "Room #|4"],
        *["首都是|北京", "答案：|是"],  # noqa: RUF001
    ],
)
def test_a_continuation_gets_a_space_only_where_a_writer_would_put_one(model, joined):
    prompt, continuation = joined.split("|")
    pieces = model.tokens(prompt, continuation.lstrip(), chat=False)
    assert pieces == model.tokens(prompt + continuation, chat=False)


def test_a_word_joiner_forbids_the_space(model):
    assert model.tokens("un", "\u2060do", chat=False) == list("undo")


def test_a_letter_after_a_bracket_scores_as_in_transformers(tiny):
    tokens = tiny.reference.tokenizer.encode("Answer: (")
    odds = tiny.reference.log_prob(tokens, "A") - tiny.reference.log_prob(tokens, "B")
    found = ii.logprob_margin(tiny.model, "Answer: (", "A", "B", chat=False)
    assert found == pytest.approx([odds], abs=5e-3)


def test_a_tokenizer_that_opens_texts_with_a_space_puts_none_before_a_continuation(model):
    pieces = ["▁", "(", "A", "\n", "(A", "▁A", "a"]
    core = Tokenizer(models.BPE(dict(zip(pieces, range(7), strict=True)), [("(", "A"), ("▁", "A")]))
    core.pre_tokenizer, core.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    spaced = ii.load_model(model.hooked, tokenizer=PreTrainedTokenizerFast(tokenizer_object=core))
    assert spaced.tokens("A (", "A") == [" A", " ", "(", "A"]
