"""An image classifier's head, applied to every cell of its feature map: the object bank."""

import math
from typing import Any

import torch

_LOGIT_TOLERANCE = 1e-3  # relative to the largest logit


def split_tokens(tokens: Any) -> tuple[Any, Any]:
    """Split (images, tokens, channels) into a square grid's cells, and the class token or None."""
    prefix_length = tokens.shape[1] - math.isqrt(tokens.shape[1]) ** 2  # class and register tokens
    return tokens[:, prefix_length:], tokens[:, :1] if prefix_length else None


class ClassResponses:
    """Maps tokens to class scores, such that the pooled scores equal the model's logits."""

    def __init__(self, classifier: torch.nn.Module) -> None:
        self.classifier = classifier
        self.pools_cells = False  # otherwise the classifier reads the class token
        self.norm: torch.nn.LayerNorm | None = None  # between the pooling and the classifier

    def match_logits(self, body: torch.nn.Module, tokens: Any, logits: torch.Tensor) -> None:
        """Select the pooling and norm that reproduce `logits`, or raise a ValueError."""
        norms = [module for module in body.modules() if isinstance(module, torch.nn.LayerNorm)]
        expected = logits - logits.mean()
        candidates = [(False, None), (True, None), *((True, norm) for norm in norms[-1:])]
        for candidate in candidates:
            self.pools_cells, self.norm = candidate
            responses = self.compute_responses(tokens)
            actual = responses.mean(1) if self.pools_cells else responses[:, 0]
            if (actual - expected).abs().max() < _LOGIT_TOLERANCE * expected.abs().max():
                return
        raise ValueError("its logits depend on more than its class token or its mean cell")

    def compute_responses(self, tokens: torch.Tensor) -> torch.Tensor:
        """Return (images, tokens, classes) scores, minus their mean over the classes."""
        if self.pools_cells:
            tokens = split_tokens(tokens)[0]
        if self.norm:
            # All cells use the variance of their mean, so the norm commutes with the pooling.
            tokens = tokens.float() - tokens.float().mean(2, keepdim=True)
            variance = tokens.mean(1, keepdim=True).square().mean(2, keepdim=True)
            tokens = tokens / (variance + self.norm.eps).sqrt() * self.norm.weight + self.norm.bias
        scores = self.classifier(tokens.flatten(0, 1)).unflatten(0, tokens.shape[:2]).float()
        return scores - scores.mean(2, keepdim=True)
