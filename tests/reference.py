"""The slow, plain way: transformers alone, one prompt at a time, with no cache and no padding."""

from contextlib import ExitStack

import torch


class Reference:
    """A `change` is `(layer, scope, function)`; the function gets the scope's hidden states."""

    def __init__(self, network, tokenizer):
        self.network, self.tokenizer = network, tokenizer
        base = getattr(network.base_model, "language_model", network.base_model)
        self.blocks = base.h if hasattr(base, "h") else base.layers
        ends = {"<|end|>", "<|im_end|>", tokenizer.eos_token}
        self.stop_tokens = {tokenizer.get_vocab().get(end) for end in ends}

    def encode(self, prompt):
        if not isinstance(prompt, str):
            return prompt
        if self.tokenizer.chat_template:
            turns = [{"role": "user", "content": prompt}]
            prompt = self.tokenizer.apply_chat_template(
                turns, tokenize=False, add_generation_prompt=True
            )
        return self.tokenizer.encode(prompt, add_special_tokens=False)

    @torch.no_grad()
    def run(self, tokens, prompt_length=None, changes=()):
        """The logits `(position, vocab)` and block outputs `(layer, position, d_model)`."""
        end = prompt_length or len(tokens)
        scopes = {"reply": slice(end - 1, None), "prompt": slice(end), "all": slice(None)}
        states = []

        def hook(layer):
            def edit_and_record(module, args, output):
                hidden = output[0] if isinstance(output, tuple) else output
                for where, scope, function in changes:
                    if where == layer:
                        span = scopes[scope] if isinstance(scope, str) else scope
                        hidden[0, span] = function(hidden[0, span])
                states.append(hidden[0].clone())

            return edit_and_record

        with ExitStack() as hooks:
            for layer, block in enumerate(self.blocks):
                hooks.enter_context(block.register_forward_hook(hook(layer)))
            logits = self.network(torch.tensor([list(tokens)]), use_cache=False).logits[0]
        return logits, torch.stack(states)

    def generate(self, prompt, max_new_tokens, changes=()):
        tokens, reply = self.encode(prompt), []
        while len(reply) < max_new_tokens:
            token = self.run(tokens + reply, len(tokens), changes)[0][-1].argmax().item()
            if token in self.stop_tokens:
                break
            reply.append(token)
        return self.tokenizer.decode(
            reply, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )

    def log_prob(self, prompt, reply, changes=()):
        tokens = self.encode(prompt)
        rest = self.tokenizer.encode(reply, add_special_tokens=False)
        logits = self.run(tokens + rest, len(tokens), changes)[0][len(tokens) - 1 : -1]
        return logits.log_softmax(dim=-1)[range(len(rest)), rest].sum().item()


def adding(layer, vector, scope="reply"):
    return layer, scope, lambda states: states + vector


def random_vector(width=32, seed=0):
    return torch.randn(width, generator=torch.Generator().manual_seed(seed))
