"""Requests like a production server's, and what transformers says of the answers."""

import json
from typing import NamedTuple

import torch

FRANCE, STORY, PATTERN = "The capital of France is", "Once upon a time, there was a", "a b c a b c a b c a b"
LONGER_THAN_A_CHUNK = (
    "Each spring the river rose over the low fields, and the farmers moved their goats uphill. " * 3
)
SCHEMA = json.dumps({"type": "object", "properties": {"n": {"enum": [3, 4]}}, "required": ["n"]})
GREEDY = {"temperature": 0}
FILTERS = [{"top_k": 3}, {"top_p": 0.5, "temperature": 0.7}, {"min_p": 0.3}, {"temperature": 1.2}]

# Each case is a list of batches, and each batch a list of prompts with their sampling parameters.
CASES = {
    "greedy": [[(FRANCE, GREEDY)]],
    "logprobs": [[(FRANCE, GREEDY), (STORY, GREEDY)], [(FRANCE, GREEDY), (STORY, FILTERS[0])]],
    "mixed": [[(FRANCE, GREEDY), *((STORY, each) for each in FILTERS)]],
    "penalties": [
        [(PATTERN, GREEDY | {"frequency_penalty": 2, "presence_penalty": 2, "max_new_tokens": 12})]
    ],
    "bias": [[(FRANCE, GREEDY | {"logit_bias": {"7042": -100}}), (STORY, {"logit_bias": {"2767": 100}})]],
    "seeds": [[(STORY, {"top_p": 0.9, "sampling_seed": 7})] * 2 + [(STORY, {"top_p": 0.9})]],
    "n": [[(STORY, {"top_k": 20, "n": 3})]],
    "json": [[("2+2 as JSON: ", {"json_schema": SCHEMA, "top_p": 0.9, "max_new_tokens": 16})]],
    "prefix": [[(LONGER_THAN_A_CHUNK + "Then", GREEDY)], [(LONGER_THAN_A_CHUNK + "One year", GREEDY)]],
    "repeat": [[(PATTERN, GREEDY)], [(PATTERN, GREEDY)]],  # the second time, n-gram drafts are accepted
    "hot": [[(STORY, {"temperature": 2.0, "top_k": 50})] * 3],
}


class Answer(NamedTuple):
    prompt: str
    settings: dict
    reply: dict


def ask(server, case):
    answers, more = [], {"return_logprob": True, "top_logprobs_num": 3} if case == "logprobs" else {}
    for batch in CASES[case]:
        prompts, settings = [text for text, _ in batch], [{"max_new_tokens": 6} | each for _, each in batch]
        asked = [pair for pair in zip(prompts, settings) for _ in range(pair[1].get("n", 1))]
        replies = server.generate(text=prompts, sampling_params=settings, **more)
        answers += [Answer(*pair, reply) for pair, reply in zip(asked, replies, strict=True)]
    return answers


class Judge:
    """The same model in float32."""

    def __init__(self, folder):
        from transformers import AutoModelForCausalLM, AutoTokenizer

        self.model = AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
        self.tokenizer = AutoTokenizer.from_pretrained(folder)

    @torch.no_grad()
    def logits_before_each_token(self, answer):
        prompt = self.tokenizer.encode(answer.prompt)
        return self.model(torch.tensor([prompt + answer.reply["output_ids"][:-1]])).logits[
            0, len(prompt) - 1 :
        ]

    def error(self, answer):
        """The most by which a logit would have to move to allow a token, or by which a logprob is off."""
        asked, tokens = answer.settings, answer.reply["output_ids"]
        if "json_schema" in asked:
            return 0 if json.loads(answer.reply["text"])["n"] in (3, 4) else float("inf")
        errors, temperature = [0], asked.get("temperature", 1)
        for step, row in enumerate(self.logits_before_each_token(answer)):
            seen = torch.tensor(tokens[:step], dtype=torch.int64).bincount(minlength=len(row))
            row -= seen * asked.get("frequency_penalty", 0) + (seen > 0) * asked.get("presence_penalty", 0)
            for token, bias in asked.get("logit_bias", {}).items():
                row[int(token)] += bias
            logprobs = (row / (temperature or 1)).log_softmax(0)
            ranked, own = logprobs.exp().sort(descending=True).values, logprobs[tokens[step]]
            count = int((ranked >= ranked[0] * asked.get("min_p", 0)).sum())
            count = min(count, asked.get("top_k", len(row)) if temperature else 1)
            errors.append(float(ranked[count - 1].log() - own))
            if top_p := asked.get("top_p"):  # the token may rise, or those before it may all fall
                rise = ranked[ranked.cumsum(0) - ranked <= top_p][-1].log() - own
                fall = logprobs[logprobs > own].exp().sum().logit() - torch.tensor(top_p).logit()
                errors.append(float(min(rise, fall)))
            if tops := answer.reply["meta_info"].get("output_top_logprobs"):
                errors += [abs(value - float(logprobs[token])) for value, token, _ in tops[step]]
        return max(errors)

    def greedy_share(self, answers):
        """Of the tokens after each first, those that were the most likely."""
        hits = [
            self.logits_before_each_token(each).argmax(1) == torch.tensor(each.reply["output_ids"])
            for each in answers
        ]
        return torch.cat([each[1:] for each in hits]).float().mean().item()
