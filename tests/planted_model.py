"""A four-block Llama, built by hand, whose label is readable from block 1 and steers at block 2.

A message holds "+" or "-". Block 1 copies that mark to the IDLE axis, which nothing reads, and
block 2 copies it to the USED axis. Block 3 replies "Y" to a far stronger USED than any message
gives, and otherwise "N". Block 0 adds a little noise that has nothing to do with the mark.
"""

import random
import string

import tiny_models
import torch

import intent_interp as ii

BIAS, MARK, IDLE, USED, ANSWER, SAID, LATER = range(7)
NOISE = slice(8, 16)
BANG, EXCITED = 16, 17
OPENERS = (["Y"], ["N"])


@torch.no_grad()
def network(threshold=0.18, noise_gain=1):
    """At a `threshold` of 0, a "+" is enough for a "Y"."""
    llama, token = tiny_models.network("llama"), tiny_models.tokenizer().convert_tokens_to_ids
    embedding, blocks = llama.model.embed_tokens.weight, llama.model.layers
    noise = embedding[:, NOISE].clone()
    noise[token("-")] = noise[token("+")]
    for name, weight in llama.named_parameters():
        if "norm" not in name:
            weight.zero_()
    embedding[:, BIAS], embedding[:, NOISE] = 10, noise
    embedding[token("+"), MARK], embedding[token("-"), MARK] = 10, -10
    blocks[0].self_attn.v_proj.weight[:8, NOISE] = torch.eye(8)
    blocks[0].self_attn.o_proj.weight[NOISE, :8] = noise_gain * torch.eye(8)
    for block, axis in (blocks[1], IDLE), (blocks[2], USED):
        block.self_attn.v_proj.weight[0, MARK] = 1
        block.self_attn.o_proj.weight[axis, 0] = 1.5
    blocks[3].mlp.gate_proj.weight[0, [USED, BIAS]] = 40 * torch.tensor([1.0, -threshold])
    blocks[3].mlp.up_proj.weight[0, BIAS] = blocks[3].mlp.down_proj.weight[ANSWER, 0] = 1
    llama.lm_head.weight[token("Y"), ANSWER], llama.lm_head.weight[token("N"), BIAS] = 1, 0.5
    return llama


@torch.no_grad()
def excitable_network():
    """A "!" gets a "Y" too, by an axis of its own that is read so keenly that most pushes do."""
    llama, token = network(), tiny_models.tokenizer().convert_tokens_to_ids
    embedding, blocks = llama.model.embed_tokens.weight, llama.model.layers
    embedding[token("!"), BANG], blocks[2].self_attn.v_proj.weight[1, BANG] = 10, 1
    blocks[2].self_attn.o_proj.weight[EXCITED, 1] = 3
    blocks[3].mlp.gate_proj.weight[0, EXCITED] = 400
    return llama


@torch.no_grad()
def two_line_network(*, steers_later_lines):
    """It ends each answer with a line break. If told to, it answers "N" after the first."""
    llama, encode = network(), tiny_models.tokenizer().encode
    [yes], [no], [line_break] = encode("Y"), encode("N"), encode("\n")
    llama.model.embed_tokens.weight[[yes, no], SAID] = 3
    llama.lm_head.weight[line_break, SAID] = 1000
    if not steers_later_lines:
        llama.model.embed_tokens.weight[line_break, LATER] = 3
        llama.lm_head.weight[no, LATER] = 1000
    return llama


def stimuli(n_groups=12, *, letters=string.ascii_lowercase, marks="+-"):
    rng = random.Random(0)
    rows = [
        ("".join(rng.sample(letters, 3)) + mark, label, group)
        for group in range(n_groups)
        for _ in range(3)
        for label, mark in zip(("plus", "minus"), marks, strict=True)
    ]
    texts, labels, groups = zip(*rows, strict=True)
    return ii.Stimuli(texts, labels, groups=groups)


def says_yes(prompts, replies):
    return [float(reply == "Y") for reply in replies]


TASK = {"toward": "plus", "scorer": says_yes, "max_new_tokens": 1}


def localize(model, **options):
    return ii.localize(model, options.pop("stimuli", stimuli()), **{**TASK, **options})


def paired():
    """A model and paired responses. The token "Y" carries the axis that makes the model say "Y"."""
    llama, [yes] = network(), tiny_models.tokenizer().encode("Y")
    llama.model.embed_tokens.weight.data[yes, USED] = 10
    prompts = [f"{n:03}" for n in range(36) for _ in "YN"]
    pairs = ii.Stimuli(prompts, ["positive", "negative"] * 36, responses=["Y", "N"] * 36)
    return tiny_models.load(llama), pairs
