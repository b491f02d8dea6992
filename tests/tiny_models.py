"""Tiny random models of each family, each paired with a plain transformers reference."""

import warnings
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from unittest import mock

import peft
import pytest
import safetensors.torch
import torch
from reference import Reference
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

import intent_interp as ii

HAS_BRIDGE = not version("transformer-lens").startswith("3.")
needs_bridge = pytest.mark.skipif(not HAS_BRIDGE, reason="needs transformer-lens 4")

TEMPLATE = (
    "{% for turn in messages %}<|start|>{{ turn.role[0] }}:{{ turn.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|start|>a:{% endif %}"
)
SIZES = {
    "vocab_size": 259,
    "hidden_size": 32,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "max_position_embeddings": 256,
    # Large enough that replies depend on the whole prompt, and on its positions.
    "initializer_range": 0.3,
    "bos_token_id": 256,
    "eos_token_id": 256,
    "pad_token_id": 256,
    # Tied to its embedding, a random Gemma only ever repeats its last token.
    "tie_word_embeddings": False,
}
GROUPED = {"intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 8}
ALTERNATING = ["sliding_attention", "full_attention"] * 2
FAMILIES = {
    "llama": ("llama", GROUPED),
    "gpt2": ("gpt2", {}),
    "gpt-neox": ("gpt_neox", {"intermediate_size": 48}),
    "qwen2": ("qwen2", GROUPED),
    "qwen3": ("qwen3", GROUPED),
    "qwen3.5": (
        "qwen3_5_text",
        {
            **GROUPED,
            "layer_types": ["linear_attention", "full_attention"] * 2,
            "linear_key_head_dim": 8,
            "linear_value_head_dim": 8,
            "linear_num_key_heads": 2,
            "linear_num_value_heads": 4,
        },
    ),
    "mistral-past-its-window": ("mistral", {**GROUPED, "sliding_window": 6}),
    # The prompts fit this window, and their replies run past it.
    "mistral-leaving-its-window": ("mistral", {**GROUPED, "sliding_window": 40}),
    "phi3": ("phi3", GROUPED),
    "gemma2": ("gemma2", {**GROUPED, "sliding_window": 40, "final_logit_softcapping": 5.0}),
    "gemma3-past-its-window": (
        "gemma3_text",
        {**GROUPED, "sliding_window": 6, "layer_types": ALTERNATING},
    ),
    "gemma3": ("gemma3_text", {**GROUPED, "sliding_window": 40, "layer_types": ALTERNATING}),
    "olmo2": ("olmo2", GROUPED),
    "mixtral": ("mixtral", {**GROUPED, "num_local_experts": 4}),
    "qwen3-moe": (
        "qwen3_moe",
        {**GROUPED, "num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    ),
    # Layer 1, which the tests edit, is one of those with no rotation.
    "smollm3": ("smollm3", {**GROUPED, "no_rope_layers": [1, 0, 1, 0]}),
    "granite-without-trees": ("granite", {**GROUPED, "logits_scaling": 2.0}),
}
KINDS = list(FAMILIES) if HAS_BRIDGE else ["llama", "gpt2"]


@dataclass
class Pair:
    model: ii.Model
    reference: Reference


def tokenizer():
    """One token per byte, with a chat template."""
    vocabulary = {byte: i for i, byte in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}
    core = Tokenizer(models.BPE(vocabulary, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    core.add_special_tokens(["<|eos|>", "<|start|>", "<|end|>"])
    return PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="<|eos|>", chat_template=TEMPLATE
    )


def network(kind, **overrides):
    model_type, settings = FAMILIES[kind]
    config = AutoConfig.for_model(model_type, **{**SIZES, **settings, **overrides})
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()


def lora(**options):
    """With random weights, as a new LoRA changes nothing."""
    settings = {"r": 2, "lora_alpha": 4, "target_modules": "all-linear", "init_lora_weights": False}
    return peft.LoraConfig(**settings | options)


def adapted(kind, config=None):
    with torch.random.fork_rng():
        torch.manual_seed(1)
        return peft.get_peft_model(network(kind), config or lora()).eval()


def rename_weights(folder, rename):
    [file] = folder.glob("*.safetensors")
    weights = safetensors.torch.load(file.read_bytes())
    renamed = {rename(key): each for key, each in weights.items()}
    safetensors.torch.save_file(renamed, file, {"format": "pt"})


def load(source, text_tokenizer=None, **options):
    """`source`, a transformers model, behind whichever object this TransformerLens supports."""
    text_tokenizer = text_tokenizer or tokenizer()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        source = source if HAS_BRIDGE else hooked_transformer(source, text_tokenizer)
        return ii.load_model(source, tokenizer=text_tokenizer, **options)


def watching(model, action):
    """Call `action` with the tokens of each forward pass. A hook would switch sharing off."""
    embed, forward = model.hooked.embed, model.hooked.embed.forward

    def watched(tokens, *args, **kwargs):
        action(tokens)
        return forward(tokens, *args, **kwargs)

    return mock.patch.dict(vars(embed), forward=watched)


@cache
def pair(kind):
    original = network(kind)
    return Pair(load(deepcopy(original)), Reference(original, tokenizer()))


def hooked_transformer(source, text_tokenizer):
    from transformer_lens import HookedTransformer, HookedTransformerConfig
    from transformer_lens.pretrained import weight_conversions

    given = source.config
    if given.model_type == "gpt2":
        convert, particulars = weight_conversions.convert_gpt2_weights, {"act_fn": "gelu_new"}
    else:
        convert = weight_conversions.convert_llama_weights
        particulars = {
            "act_fn": "silu",
            "d_mlp": given.intermediate_size,
            "n_key_value_heads": given.num_key_value_heads,
            "normalization_type": "RMS",
            "eps": given.rms_norm_eps,
            "positional_embedding_type": "rotary",
            "rotary_dim": given.head_dim,
            "rotary_base": given.rope_parameters["rope_theta"],
            "final_rms": True,
            "gated_mlp": True,
        }
    config = HookedTransformerConfig(
        n_layers=given.num_hidden_layers,
        d_model=given.hidden_size,
        n_heads=given.num_attention_heads,
        d_head=given.hidden_size // given.num_attention_heads,
        n_ctx=given.max_position_embeddings,
        d_vocab=given.vocab_size,
        device="cpu",
        dtype=source.dtype,
        default_prepend_bos=False,
        **particulars,
    )
    hooked = HookedTransformer(config, tokenizer=deepcopy(text_tokenizer))
    with torch.no_grad():
        hooked.load_state_dict(convert(source, config), strict=False)
    return hooked.eval()
