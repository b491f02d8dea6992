"""One set of weights: behind our runtime, behind the release's, and as plain transformers."""

import json
import warnings
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

import torch
from jaxtyping import Float
from tokenizers import ByteLevelBPETokenizer, Tokenizer
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast, Qwen2Config

import intent_interp as ii
import sync_comm as sc

QWEN_SHAPE = {
    "vocab_size": 151_936,
    "hidden_size": 2048,
    "intermediate_size": 11_008,
    "num_hidden_layers": 36,
    "num_attention_heads": 16,
    "num_key_value_heads": 2,
    "tie_word_embeddings": True,
}
# Models with random weights, which need no download.
RANDOM_SHAPES = {
    "random-qwen2.5-3b": QWEN_SHAPE,
    "random-small": QWEN_SHAPE
    | {"vocab_size": 4096, "hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 4},
}
TEMPLATE = (
    "{% for turn in messages %}<|start|>{{ turn.role }}\n{{ turn.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)


class _DeepEnoughError(Exception):
    """Ends a forward pass at the last layer read."""


@dataclass(frozen=True)
class Models:
    ours: ii.Model
    plain: Any
    tokenizer: Any

    @classmethod
    def load(cls, name: str, device: str, dtype: str) -> "Models":
        if shape := RANDOM_SHAPES.get(name):
            tokenizer = _own_tokenizer(shape["vocab_size"])
            config = Qwen2Config(**shape, eos_token_id=tokenizer.eos_token_id)
            with torch.device(device):
                plain = AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
        else:
            tokenizer = AutoTokenizer.from_pretrained(name)
            plain = AutoModelForCausalLM.from_pretrained(name, dtype=dtype, device_map=device)
        tokenizer.padding_side = "left"
        return cls(_behind(ii, plain, tokenizer), plain, tokenizer)

    @cached_property
    def release(self) -> Any:
        """Ask for it before the clock starts."""
        model = _behind(released(), self.plain, self.tokenizer)
        model.generate("Warm up.", max_new_tokens=1)
        return model

    def encode(self, prompts: Sequence[str], *, chat: bool = True) -> Any:
        """Left-padded token ids, with their mask."""
        if chat:
            turns = [[{"role": "user", "content": prompt}] for prompt in prompts]
            prompts = self.tokenizer.apply_chat_template(
                turns, tokenize=False, add_generation_prompt=True
            )
        batch = self.tokenizer(prompts, padding=True, add_special_tokens=False, return_tensors="pt")
        return batch.to(self.plain.device)

    def decode(self, replies: Tensor) -> list[str]:
        return self.tokenizer.batch_decode(replies, skip_special_tokens=True)

    def last_states(self, batch: Any, layers: Sequence[int]) -> Float[Tensor, "row layer d_model"]:
        """Plain transformers' block outputs at the last token, running no further than it must."""
        states = []

        def record(_: Any, __: Any, output: Tensor) -> None:
            states.append(output[:, -1].float().clone())
            if len(states) == len(layers):
                raise _DeepEnoughError

        with ExitStack() as hooks, suppress(_DeepEnoughError):
            for layer in layers:
                hooks.enter_context(self.plain.model.layers[layer].register_forward_hook(record))
            positions = (batch["attention_mask"].cumsum(dim=1) - 1).clamp(min=0)
            self.plain.model(**batch, position_ids=positions, use_cache=False)
        return torch.stack(states, dim=1)


def released() -> Any:
    """An earlier `intent_interp`, which `make bench` unpacks under another name."""
    return import_module("released")


def sharing_weights(network: Any) -> Any:
    """A copy for a tool that alters its model. It takes no memory."""
    return deepcopy(network, {id(weights): weights for weights in network.parameters()})


def _behind(package: Any, plain: Any, tokenizer: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return package.load_model(sharing_weights(plain), tokenizer=tokenizer)


def _own_tokenizer(size: int) -> PreTrainedTokenizerFast:
    """Trained on the benchmarks' own text, and padded out so that every id decodes to something."""
    texts = [*ii.load_stimuli("recognize-evaluate").texts, sc.Layout.named("compact").opening()]
    trained = ByteLevelBPETokenizer()
    trained.train_from_iterator(
        [*texts, " ".join(sc.Inventory.default()), "unknown " * 2],
        min_frequency=1,
        special_tokens=["<|start|>", "<|end|>"],
        show_progress=False,
    )
    state = json.loads(trained.to_str())
    vocabulary = state["model"]["vocab"]
    vocabulary |= {f"<{index}>": index for index in range(len(vocabulary), size)}
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(json.dumps(state)),
        eos_token="<|end|>",
        pad_token="<|end|>",
        chat_template=TEMPLATE,
    )
