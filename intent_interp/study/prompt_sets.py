"""`PromptSet`: the prompts that a measure scores, each in a group of near copies."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from intent_interp.core import InputError, checks
from intent_interp.runtime import Encoder, Prompt, Row, as_prompts, numbered, prompt_text
from intent_interp.stimuli import Stimuli, bare_prompts


@dataclass(frozen=True)
class PromptSet:
    """Prompts with their groups.

    Attributes:
        names: By a prompt's text, what an error calls it, such as "Stimulus 7".
        shown: What the model sees, if not the prompts: each with an instruction, say, which
            scorers must not see.
    """

    prompts: Sequence[Prompt]
    groups: Sequence[int]
    names: Mapping[str, str]
    shown: Sequence[Prompt] | None = None

    @classmethod
    def of(cls, prompts: Any, groups: Iterable[Any] | None = None) -> "PromptSet":
        """Checked prompts, in the groups given, or a set's own, or else one for each text."""
        if isinstance(prompts, PromptSet):
            return prompts
        noun = "Stimulus" if isinstance(prompts, Stimuli) else "Prompt"
        if isinstance(prompts, Stimuli):
            prompts, groups = prompts.prompts, prompts.units if groups is None else groups
        prompts, _ = as_prompts(prompts)
        keys = checks.listed(map(prompt_text, prompts) if groups is None else groups, "groups")
        if len(keys) != len(prompts):
            raise InputError(
                f"Got {len(prompts)} prompts but {len(keys)} groups. Give one for each."
            )
        codes = {key: code for code, key in enumerate(dict.fromkeys(keys))}
        return cls(prompts, [codes[key] for key in keys], numbered(prompts, noun))

    @classmethod
    def bare(cls, stimuli: Stimuli, groups: Iterable[Any] | None = None) -> "PromptSet":
        """A set's `bare_prompts`."""
        found = cls.of(bare_prompts(stimuli), stimuli.units if groups is None else groups)
        return replace(found, names=numbered(found.prompts, "Stimulus"))

    @classmethod
    def to_steer(cls, prompts: Any, groups: Iterable[Any] | None = None) -> "PromptSet":
        """As `of`, but a set's prompts lose any instruction, and twins then count once."""
        whole = cls.of(prompts, groups)
        bare = cls.bare(prompts, whole.groups) if isinstance(prompts, Stimuli) else whole
        return whole if bare.texts == whole.texts else bare.distinct()

    def __len__(self) -> int:
        return len(self.prompts)

    def __add__(self, other: "PromptSet") -> "PromptSet":
        names = {**other.names, **self.names}
        return PromptSet([*self.prompts, *other.prompts], [*self.groups, *other.groups], names)

    @property
    def texts(self) -> list[str]:
        return [prompt_text(prompt) for prompt in self.prompts]

    def table(self) -> pd.DataFrame:
        return pd.DataFrame({"prompt": self.texts, "unit": self.groups})

    def rows(self, encoder: Encoder, chat: bool | None, reply: str = "") -> list[Row]:
        return [
            replace(encoder.row(shown, reply, chat=chat, name=self.names[text]), group=int(group))
            for shown, text, group in zip(
                self.shown or self.prompts, self.texts, self.groups, strict=True
            )
        ]

    def take(self, indices: Sequence[int]) -> "PromptSet":
        prompts, groups = [self.prompts[i] for i in indices], [self.groups[i] for i in indices]
        shown = self.shown and [self.shown[i] for i in indices]
        return replace(self, prompts=prompts, groups=groups, shown=shown)

    def where(self, kept: Iterable[Any]) -> "PromptSet":
        return self.take([index for index, is_kept in enumerate(kept) if is_kept])

    def without(self, other: "PromptSet") -> "PromptSet":
        taken = set(other.texts)
        return self.where(text not in taken for text in self.texts)

    def distinct(self) -> "PromptSet":
        return self.take(list({text: index for index, text in enumerate(self.texts)}.values()))

    def at_most(self, count: int, seed: int) -> "PromptSet":
        """A random sample that takes one prompt from every group before a second from any."""
        return self.take(sorted(self.dealt(seed)[:count]))

    def dealt(self, seed: int) -> list[int]:
        """Their numbers, in the order in which `at_most` takes them."""
        groups = pd.Series(self.groups).sample(frac=1, random_state=np.random.default_rng(seed))
        return groups.groupby(groups).cumcount().sort_values(kind="stable").index.tolist()
