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

BIAS, MARK, IDLE, USED, ANSWER = range(5)
NOISE = slice(8, 16)


@torch.no_grad()
def network():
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
    blocks[0].self_attn.o_proj.weight[NOISE, :8] = torch.eye(8)
    for block, axis in (blocks[1], IDLE), (blocks[2], USED):
        block.self_attn.v_proj.weight[0, MARK] = 1
        block.self_attn.o_proj.weight[axis, 0] = 1.5
    blocks[3].mlp.gate_proj.weight[0, [USED, BIAS]] = 40 * torch.tensor([1, -0.18])
    blocks[3].mlp.up_proj.weight[0, BIAS] = blocks[3].mlp.down_proj.weight[ANSWER, 0] = 1
    llama.lm_head.weight[token("Y"), ANSWER], llama.lm_head.weight[token("N"), BIAS] = 1, 0.5
    return llama


def stimuli(n_groups=12):
    letters = random.Random(0)
    rows = [
        ("".join(letters.sample(string.ascii_lowercase, 3)) + mark, label, group)
        for group in range(n_groups)
        for _ in range(3)
        for label, mark in (("plus", "+"), ("minus", "-"))
    ]
    texts, labels, groups = zip(*rows, strict=True)
    return ii.Stimuli(texts, labels, groups=groups)


def says_yes(prompts, replies):
    return [float(reply == "Y") for reply in replies]


def localize(model, **options):
    defaults = {"toward": "plus", "scorer": says_yes, "max_new_tokens": 1}
    return ii.localize(model, options.pop("stimuli", stimuli()), **{**defaults, **options})
