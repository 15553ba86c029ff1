"""A judge in this process, and its LoRA adapter. This is the only module that needs the `tune` extra."""

import json
import logging
import math
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

from shunter.quality.attribution.judge import TooLong
from shunter.quality.attribution.learning.lessons import OPENING, Lesson
from shunter.quality.attribution.prompts import Question
from shunter.runtime.errors import FatalError

# vLLM serves plain LoRA on linear layers, to rank 16 by default: so no DoRA, no bias, and no whole modules.
RANK = 8
LEARNING_RATE = 5e-4
BATCH = 2

log = logging.getLogger(__name__)


class LocalJudge:
    """It gives the step alone, chosen greedily among those allowed, as a server held to the schema would."""

    def __init__(self, base: str, adapter: Path | None = None) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        dtype = torch.bfloat16 if self._device == "cuda" else torch.float32
        try:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(base)
            model = transformers.AutoModelForCausalLM.from_pretrained(base, dtype=dtype)
        except (OSError, ValueError) as error:
            raise FatalError(f"cannot load the model {base}: {str(error).splitlines()[0]}") from None
        if not self._tokenizer.chat_template:
            raise FatalError(f"{base} has no chat template; name an instruction-tuned model")
        self._limit = getattr(model.config, "max_position_embeddings", math.inf)
        self._model = (peft.PeftModel.from_pretrained(model, adapter) if adapter else model).to(self._device)
        self._model.eval()

    async def ask(self, question: Question) -> str:
        opening = self._prompt(question) + self._encode(OPENING)
        if len(opening) + 8 > self._limit:
            raise TooLong
        endings = {tuple(self._encode(f" {json.dumps(i)},")): i for i in (*question.allowed, None)}
        end, prompt = self._tokenizer.eos_token_id, self._tensor(opening)

        def following(_: int, tokens: Any) -> list[int]:
            said = tuple(tokens[len(opening) :].tolist())
            return [ids[len(said)] for ids in endings if ids[: len(said)] == said and ids != said] or [end]

        reply = self._model.generate(
            input_ids=prompt,
            attention_mask=torch.ones_like(prompt),
            prefix_allowed_tokens_fn=following,
            max_new_tokens=max(map(len, endings)),
            do_sample=False,
            repetition_penalty=1.0,
            eos_token_id=end,
            pad_token_id=end,
            output_scores=True,
            return_dict_in_generate=True,
        )
        chosen = tuple(token for token in reply.sequences[0, len(opening) :].tolist() if token != end)
        confidence = math.prod(float(scores[0].float().softmax(0).max()) for scores in reply.scores)
        return json.dumps({"step": endings[chosen], "confidence": confidence})

    def tune(self, lessons: Sequence[Lesson], epochs: int, out: Path) -> list[float]:
        """Writes an adapter, and returns the mean loss of each epoch."""
        torch.manual_seed(0)
        config = peft.LoraConfig(
            task_type="CAUSAL_LM", r=RANK, lora_alpha=2 * RANK, target_modules="all-linear"
        )
        model = peft.get_peft_model(self._model, config)
        if self._device == "cuda":
            model.gradient_checkpointing_enable({"use_reentrant": False})
        encoded = [
            (
                self._prompt(lesson.question),
                self._encode(OPENING) + self._encode(lesson.answer.removeprefix(OPENING)),
            )
            for lesson in lessons
        ]
        if not (encoded := [pair for pair in encoded if sum(map(len, pair)) <= self._limit]):
            raise FatalError(f"no example fits in the model's {self._limit} tokens; lower --judge-context")
        weights = [weight for weight in model.parameters() if weight.requires_grad]
        optimizer = torch.optim.AdamW(weights, lr=LEARNING_RATE, weight_decay=0)
        updates = epochs * math.ceil(len(encoded) / BATCH)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: 1 - done / updates)
        losses, shuffler = [], random.Random(0)
        model.train()
        for epoch in range(epochs):
            shuffler.shuffle(encoded)
            total = 0.0
            for first in range(0, len(encoded), BATCH):
                for prompt, answer in encoded[first : first + BATCH]:
                    tokens = self._tensor(prompt + answer[:-1])
                    logits = model(tokens, use_cache=False, logits_to_keep=len(answer)).logits[0]
                    loss = torch.nn.functional.cross_entropy(logits.float(), self._tensor(answer)[0])
                    loss.backward()
                    total += loss.item()
                torch.nn.utils.clip_grad_norm_(weights, 1.0)
                optimizer.step()
                optimizer.zero_grad()
                schedule.step()
            losses.append(total / len(encoded))
            log.info("epoch %d of %d: loss %.3f", epoch + 1, epochs, losses[-1])
        model.save_pretrained(out)
        (out / "README.md").unlink(missing_ok=True)  # an empty model card
        return losses

    def _prompt(self, question: Question) -> list[int]:
        template = self._tokenizer.apply_chat_template
        return self._encode(template(question.messages, tokenize=False, add_generation_prompt=True))

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))

    def _tensor(self, tokens: Sequence[int]) -> Any:
        return torch.tensor([tokens], device=self._device)
