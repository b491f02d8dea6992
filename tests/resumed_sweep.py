"""A sweep of 8 batches. As a script it stalls in the fourth, waiting to be killed."""

import sys
import time

import tiny_models
from reference import random_vector

import intent_interp as ii


def sweep(model, folder, **changes):
    settings = {"layers": 1, "alphas": [4], "max_new_tokens": 3, "temperature": 1.0} | changes
    prompts = [f"Prompt {n}" for n in range(8)]
    return ii.sweep(model, prompts, random_vector(), batch_size=2, run_folder=folder, **settings)


def on_prefill(model, action):
    return tiny_models.watching(model, lambda tokens: tokens.shape[1] > 1 and action())


if __name__ == "__main__":
    model, batches = tiny_models.pair("llama").model, iter(range(8))

    def stall():
        if next(batches) == 3:
            print("stalled", flush=True)
            time.sleep(600)

    with on_prefill(model, stall):
        sweep(model, sys.argv[1])
